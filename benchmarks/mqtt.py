"""How fast MQTT messages go in, beside single HTTP posts."""

import re
import shutil
import subprocess
import time
from collections import defaultdict

from benchmarks import data, load
from benchmarks.plan import Plan
from benchmarks.report import table
from benchmarks.systems import Sensorday, scratch
from tests.support.mosquitto import Mosquitto
from tests.support.processes import wait_until
from tests.support.stand_ins import find_program

# Each mosquitto_pub stays below 65,535 messages, the number of packet ids.
_PUBLISHERS = 2
_MESSAGES_EACH = 30_000
_HTTP = "One reading a POST, 64 connections"
_MQTT = "One reading an MQTT message, QoS 1"


class Subscribed(Sensorday):
    def __init__(self, broker: Mosquitto) -> None:
        super().__init__()
        self._settings = {"SENSORDAY_MQTT_URL": broker.url, "SENSORDAY_MQTT_TOPICS": "fleet/#"}

    def launch(self):
        command, settings = super().launch()
        return command, settings | self._settings

    def metric(self, name: str) -> float:
        return float(re.findall(rf"^sensorday_mqtt_{name} (.+)", self.request("/metrics").decode(), re.MULTILINE)[0])


def mqtt(plan: Plan) -> None:
    if not (program := find_program("mosquitto")) or not shutil.which("mosquitto_pub"):
        print("MQTT is left out. It needs: apt-get install mosquitto mosquitto-clients")
        return
    rates, cpu_rates = defaultdict(list), defaultdict(list)
    for _ in range(plan.rounds):
        with Mosquitto(program, scratch()) as broker, Subscribed(broker).running() as system:
            load.warm_up(system, "json", 1, 64)
            posted = load.post(system, "json", 1, 64, plan.seconds)
            measured = {_HTTP: (posted.per_second, posted.per_cpu_second), _MQTT: _publish(system, broker)}
        for name, (per_second, per_cpu_second) in measured.items():
            rates[name].append(per_second)
            cpu_rates[name].append(per_cpu_second)
    table("MQTT through Mosquitto, which shares the machine", "readings/s", rates, [_HTTP])
    table("The same", "readings per CPU second of the service", cpu_rates, [_HTTP])


def _publish(system: Subscribed, broker: Mosquitto) -> tuple[float, float]:
    """From the start of the publishers until the last message is durable."""
    wait_until(lambda: system.metric("connected"), "the subscription")
    total, before = _PUBLISHERS * _MESSAGES_EACH, system.count()
    first_ms, folder = int(time.time() * 1000) - 300_000, scratch()
    walks = [data.walk(device) for device in range(data.DEVICES)]
    lines = [
        data.json_reading(f"dev-{n % data.DEVICES}", first_ms + n, next(walks[n % data.DEVICES])) for n in range(total)
    ]
    for publisher in range(_PUBLISHERS):
        (folder / str(publisher)).write_text("\n".join(lines[publisher::_PUBLISHERS]) + "\n")
    command = ["mosquitto_pub", "-h", "127.0.0.1", "-p", str(broker.port), "-q", "1", "-t", "fleet/readings", "-l"]
    started, cpu_seconds = time.monotonic(), system.cpu_seconds()
    publishers = []
    for publisher in range(_PUBLISHERS):
        with (folder / str(publisher)).open() as file:
            publishers.append(subprocess.Popen(command, stdin=file))
    while system.metric("messages_total") < total or system.metric("waiting_messages"):
        if time.monotonic() - started > 120:
            raise SystemExit(f"only {system.metric('messages_total'):,.0f} of {total:,} messages came")
        time.sleep(0.1)
    seconds, cpu_seconds = time.monotonic() - started, system.cpu_seconds() - cpu_seconds
    for process in publishers:
        process.wait()
    if (stored := system.count() - before) != total:
        raise SystemExit(f"{total:,} messages were published and {stored:,} are stored")
    return total / seconds, total / cpu_seconds
