"""Debian's InfluxDB, on loopback and without its usage reports."""

import os

from tests.support.processes import free_port


def influxd_command(folder, port):
    """The command line and its environment."""
    settings = {f"INFLUXDB_{part}_DIR": folder / part for part in ("META", "DATA", "DATA_WAL")}
    settings |= {"INFLUXDB_BIND_ADDRESS": f"127.0.0.1:{free_port()}", "INFLUXDB_REPORTING_DISABLED": "true"}
    settings |= {"INFLUXDB_HTTP_BIND_ADDRESS": f"127.0.0.1:{port}", "INFLUXDB_HTTP_LOG_ENABLED": "false"}
    return ["influxd", "-config", os.devnull], settings
