"""Messages are stored once through crashes, restarts and outages."""

import json
import sys
import time
from contextlib import ExitStack
from dataclasses import replace
from datetime import datetime

import pytest

from tests.mqtt.waiting import connected, readings, status, values
from tests.reliability.fault_proxy import FaultProxy
from tests.reliability.kit import assert_no_crash_logged, command_with, metric
from tests.support.processes import wait_until
from tests.support.service import Server

AT = 1_772_325_000
# The lease of a killed service lapses before its successor connects.
SHORT_LEASE = [
    sys.executable,
    "-c",
    "from sensorday.store.jobs import JobLease; JobLease.__init__.__defaults__ = (4.0,); import sensorday.__main__",
]


def subscriber(backend, broker, **options):
    return Server(backend, SENSORDAY_MQTT_URL=broker.url, SENSORDAY_MQTT_TOPICS="farm/{device}", **options)


def timed(start, end):
    return [("farm/d", json.dumps({"ts": AT + n, "n": n})) for n in range(start, end)]


def untimed(start, end, **more):
    return [("farm/d", json.dumps({"n": n, **more})) for n in range(start, end)]


def assert_each_once(server, count):
    wait_until(lambda: any(one["n"] == count - 1 for one in values(server, "d", count)), "the last message")
    assert [one["n"] for one in values(server, "d", count)] == list(range(count))


@pytest.mark.parametrize("kind", ["embedded", "dynalite"])
def test_timed_messages_survive_kills_and_a_restart_of_the_broker(new_backend, broker, kind):
    backend, size = new_backend(kind), 3000 if kind == "embedded" else 500
    with subscriber(backend, broker) as server:
        connected(server)
    for turn in range(2):
        broker.publish(*timed(turn * size, (turn + 1) * size))
        with subscriber(backend, broker, command=SHORT_LEASE) as server:
            wait_until(lambda: metric(server, "mqtt_messages_total"), "the first message", 120)
            time.sleep(0.1 * turn)
            server.process.kill()
    with subscriber(backend, broker, command=SHORT_LEASE) as server:
        connected(server)
        broker.publish(*timed(2 * size, 3 * size))
        broker.stop()
        wait_until(lambda: status(server)["state"] == "disconnected", "the service to notice")
        broker.start()
        broker.publish(*timed(3 * size, 3 * size + 10))
        assert_each_once(server, 3 * size + 10)
        assert_no_crash_logged(server)


def test_service_starts_without_its_broker_and_a_clean_stop_doubles_nothing(new_backend, new_broker):
    backend, broker = new_backend("embedded"), new_broker()
    with ExitStack() as stack:
        with subscriber(backend, broker) as server:
            wait_until(lambda: "cannot connect" in (status(server)["error"] or ""), "the first attempt")
            server.post("other", {"t": 1})
            stack.enter_context(broker)
            connected(server)
        broker.publish(*untimed(0, 5000))
        with subscriber(backend, broker) as server:
            wait_until(lambda: metric(server, "mqtt_messages_total"), "the first message")
        with subscriber(backend, broker) as server:
            assert_each_once(server, 5000)


def test_messages_wait_in_bounded_memory_through_an_outage_of_the_store(new_backend, broker):
    backend = new_backend("dynalite")
    small_inbox = command_with("ingest.mqtt.inbox", MAX_WAITING_BYTES=200_000)
    with (
        FaultProxy(backend.dynamodb_url) as store,
        subscriber(replace(backend, dynamodb_url=store.url), broker, command=small_inbox) as server,
    ):
        connected(server)
        store.go_down()
        broker.publish(*timed(0, 50), *untimed(50, 100))
        wait_until(lambda: "messages wait" in (status(server)["error"] or ""), "the first failure")
        wait_until(lambda: status(server)["waiting"] == 100, "the messages")
        received_by = time.time()
        broker.stop()
        broker.start()
        broker.publish(*untimed(100, 1000))
        wait_until(lambda: status(server)["waiting"] > 250, "the messages, and those that are sent again")
        assert metric(server, "mqtt_waiting_messages") < 350
        store.mend()
        assert_each_once(server, 1000)
        assert datetime.fromisoformat(readings(server, "d")[99]["timestamp"]).timestamp() <= received_by
        assert_no_crash_logged(server)


def test_one_replica_reads_and_another_takes_over(new_backend, broker):
    backend = new_backend("dynalite")
    with ExitStack() as stack:
        first = connected(stack.enter_context(subscriber(backend, broker)))
        with subscriber(backend, broker) as second:
            connected(second)
            broker.publish(*untimed(0, 200))
            assert_each_once(second, 200)
            assert [metric(one, "mqtt_messages_total") for one in (first, second)] == [200, 0]
            broker.publish(*untimed(200, 400))
            stack.close()
            broker.publish(*untimed(400, 600))
            assert_each_once(second, 600)
