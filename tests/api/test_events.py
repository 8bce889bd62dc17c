"""The stream of events, from a real service."""

import json
import queue
import threading
import time
from contextlib import contextmanager, suppress
from datetime import datetime

import httpx
import pytest

from sensorday.events.service import HintBatch, Stream
from sensorday.fleet.hints import Hint, merge_hints
from tests.support.contract import from_now
from tests.support.processes import wait_until
from tests.support.service import Server

ENDED = ("ended", {})
OLD = "2024-03-01T10:00:00Z"


class Follower:
    def __init__(self, lines):
        self.told = []
        self._events = queue.Queue()
        threading.Thread(target=self._read, args=[lines], daemon=True).start()

    def _read(self, lines):
        with suppress(httpx.HTTPError, httpx.StreamError):
            for line in lines:
                if line.startswith("event: "):
                    self._events.put((line.removeprefix("event: "), json.loads(next(lines).removeprefix("data: "))))
            self._events.put(ENDED)

    def until(self, kind, **fields):
        """The next such event's data."""
        while True:
            self.told.append(event := self._events.get(timeout=60))
            if event[0] == kind and fields.items() <= event[1].items():
                return event[1]

    @property
    def devices(self):
        return {data["deviceId"] for _, data in self.told if data}


@contextmanager
def following(server, token=None, **query):
    with server.client(token or server.token) as http, http.stream("GET", "/v1/events", params=query) as answer:
        assert answer.headers["content-type"].startswith("text/event-stream")
        assert answer.headers["x-accel-buffering"] == "no"
        lines = answer.iter_lines()
        assert next(lines) == ": open"
        yield Follower(lines)


def new_token(server, **fields):
    return server.http.post("/v1/tokens", json={"role": "read", **fields}).raise_for_status().json()


def covers(hint, instant):
    return datetime.fromisoformat(hint["from"]) <= datetime.fromisoformat(instant) < datetime.fromisoformat(hint["to"])


@pytest.fixture(scope="module")
def alone(new_backend):
    with Server(new_backend("embedded")) as server:
        yield server


def test_a_hint_names_the_range_to_read_again(alone):
    with following(alone, deviceId="named") as stream:
        alone.post("other", {"t": 1})
        alone.post("named", [{"timestamp": OLD, "t": 1}, {"timestamp": "2024-03-03T10:00:00Z", "t": 2}])
        hint = stream.until("readings")
    assert hint == {"deviceId": "named", "from": OLD, "to": "2024-03-03T10:00:00.000001Z"}
    assert len(alone.readings("named", start=hint["from"], to=hint["to"])) == 2


def test_an_alert_is_told_as_it_fires_is_acknowledged_and_ends(alone):
    alone.post("fridge", {"t": 1})
    alone.http.post("/v1/rules", json={"deviceId": "fridge", "metric": "t", "above": 8}).raise_for_status()
    with following(alone, deviceId="fridge") as stream:
        alone.post("fridge", {"t": 9})
        alert_id = stream.until("alert", state="firing", deviceId="fridge")["id"]
        alone.http.post(f"/v1/alerts/{alert_id}/acknowledge").raise_for_status()
        stream.until("alert", id=alert_id, state="firing")
        alone.post("fridge", {"t": 2})
        stream.until("alert", id=alert_id, state="resolved")


@pytest.mark.slow
def test_a_stream_keeps_to_its_scope_and_ends_with_its_token(alone):
    def place(device_id, group):
        path = f"/v1/devices/{device_id}?confirm=true"
        alone.http.patch(path, json={"group": group}).raise_for_status()

    for device_id, group in {"ours": "acme", "leaving": "acme", "theirs": "zenith", "coming": "zenith"}.items():
        place(device_id, group)
    alone.http.post("/v1/rules", json={"group": "zenith", "metric": "t", "above": 8}).raise_for_status()
    alone.post("coming", {"t": 9})
    token = new_token(alone, groups=["acme"])
    with following(alone, token["token"]) as stream, following(alone, group="zenith") as others:
        place("leaving", "zenith")
        place("coming", "acme")
        alone.post("leaving", {"t": 1})
        alone.post("coming", {"timestamp": OLD, "t": 1})
        alone.post("theirs", {"t": 9})
        others.until("alert", deviceId="theirs")
        alone.post("ours", {"t": 1})
        stream.until("readings", deviceId="ours")
        assert stream.devices == {"ours"}
        assert "ours" not in others.devices
        alone.post("coming", [{"timestamp": OLD, "t": 2}, {"t": 2}])
        assert not covers(stream.until("readings", deviceId="coming"), OLD)
        alone.http.delete(f"/v1/tokens/{token['id']}").raise_for_status()
        stream.until("ended")
    with following(alone, new_token(alone, expiresAt=from_now(seconds=3))["token"]) as stream:
        stream.until("ended")


def test_a_boards_token_hears_only_of_its_tiles(alone):
    for device_id in ("tile", "moved-tile", "no-tile"):
        alone.http.patch(f"/v1/devices/{device_id}", json={"group": "wall"}).raise_for_status()
    tiles = [{"deviceId": device_id, "metric": "t", "show": "value"} for device_id in ("tile", "moved-tile")]
    board, other = (
        alone.http.post("/v1/boards", json={"name": name, "group": "wall", "tiles": tiles}).json()["id"]
        for name in "ab"
    )
    token = new_token(alone, board=board)["token"]
    with alone.client(token) as http:
        for query in (f"board={other}", "deviceId=no-tile", "group=wall"):
            assert http.get(f"/v1/events?{query}").status_code == 403
    with following(alone, token) as public, following(alone, board=board) as own:
        alone.http.patch("/v1/devices/moved-tile?confirm=true", json={"group": "away"}).raise_for_status()
        for device_id in ("moved-tile", "no-tile", "tile"):
            alone.post(device_id, {"t": 1})
        for stream in (public, own):
            stream.until("readings", deviceId="tile")
            assert stream.devices == {"tile"}
        alone.http.delete(f"/v1/boards/{board}").raise_for_status()
        public.until("ended")


def test_streams_are_not_in_progress_and_do_not_delay_a_stop(new_backend):
    def gauge(name):
        return next(line for line in server.http.get("/metrics").text.splitlines() if line.startswith(name)).split()[1]

    with Server(new_backend("embedded")) as server:
        idle = gauge("sensorday_requests_in_flight")
        with following(server), following(server) as stream:
            assert gauge("sensorday_requests_in_flight") == idle
            with server.http.stream("GET", "/v1/events"):
                wait_until(lambda: gauge("sensorday_event_streams") == "3.0", "the third stream")
            wait_until(lambda: gauge("sensorday_event_streams") == "2.0", "the reader to be missed")
            started = time.monotonic()
            server.process.terminate()
            stream.until("ended")
            server.process.wait()
            assert time.monotonic() - started < 20  # Requests in progress get 25 seconds.
        assert '"level": "error"' not in server.log


def test_another_replica_tells_of_readings_late_uploads_and_alerts(new_backend):
    backend = new_backend("dynalite")
    with Server(backend) as first, Server(backend) as second:
        first.http.post("/v1/rules", json={"metric": "t", "above": 8}).raise_for_status()
        with following(first) as near, following(second, deviceId="now") as far, following(second) as everything:
            first.post("now", {"timestamp": (now := from_now(seconds=-5)), "t": 9})
            first.post("late", {"timestamp": OLD, "h": 1})
            hint = far.until("readings")
            assert covers(hint, now)
            assert not covers(hint, from_now(minutes=-10))
            assert covers(everything.until("readings", deviceId="late"), OLD)
            assert far.until("alert", state="firing") == near.until("alert", state="firing")


def test_received_after_gives_what_arrived_since_whatever_its_time(server):
    server.post("arrivals", [{"timestamp": "2024-03-02T00:00:00Z", "t": 0}, {"t": 0}])
    since = max((one["receivedAt"] for one in server.readings("arrivals", start=OLD)), key=datetime.fromisoformat)
    assert server.readings("arrivals", receivedAfter=since) == []
    server.post("arrivals", [{"timestamp": OLD, "t": 1}, {"timestamp": "2024-03-05T00:00:00Z", "t": 2}, {"t": 3}])

    def values(**more):
        return [one["values"]["t"] for one in server.readings("arrivals", receivedAfter=since, **more)]

    assert values() == values(limit=1) == values(limit=1, order="desc", corrected=True)[::-1] == [1, 2, 3]
    assert values(month="2024-03", limit=1) == [1, 2]
    assert values(where="t:gt:1") == [2, 3]
    table = server.http.get("/v1/devices/arrivals/readings", params={"receivedAfter": since, "format": "csv"}).text
    assert [line.split(",")[-1] for line in table.splitlines()] == ["t", "1", "2", "3"]
    cursor = server.get("arrivals", "readings", receivedAfter=since, limit=1)["nextCursor"]
    server.get("arrivals", "readings", 400, cursor=cursor)
    assert "yesterday" in server.get("arrivals", "readings", 400, receivedAfter="yesterday")["detail"]


def test_a_slow_reader_gets_one_merged_hint_for_each_device():
    stream = Stream(None, None)
    for second in range(1000):
        stream.add(HintBatch(merge_hints({}, [Hint(f"d{second % 2}", second * 10**6, second * 10**6)])))
    assert stream.unsent.encoded.decode().split("\n\n")[:-1] == [
        'event: readings\ndata: {"deviceId":"d0","from":"1970-01-01T00:00:00Z","to":"1970-01-01T00:16:38.000001Z"}',
        'event: readings\ndata: {"deviceId":"d1","from":"1970-01-01T00:00:01Z","to":"1970-01-01T00:16:39.000001Z"}',
    ]
