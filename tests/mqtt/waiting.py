from tests.support.processes import wait_until
from tests.support.service import device_path


def status(server):
    return server.http.get("/v1/service").json()["mqtt"]


def connected(server):
    wait_until(lambda: status(server)["state"] == "connected", "the subscription", 120)
    return server


def readings(server, device):
    is_known = server.http.get(device_path(device)).status_code == 200
    return server.readings(device, start="2026-01-01", to="2099-01-01") if is_known else []


def values(server, device, count):
    """Those of the device's readings, once there are at least `count`."""
    wait_until(lambda: len(readings(server, device)) >= count, f"{count} readings of {device}", 120)
    return [reading["values"] for reading in readings(server, device)]
