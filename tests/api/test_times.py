from datetime import UTC, datetime, timedelta

import pytest

from tests.support.contract import at, checked, column, from_now
from tests.support.service import Server, device_path


def times(server, device):
    return [reading["timestamp"] for reading in server.readings(device, start="1900-01-01", to="2999-01-01")]


def test_every_spelling_of_an_instant_is_the_same_reading(server, device):
    spellings = ["2024-03-01T10:00:00.123456Z", "2024-03-01 19:00:00.123456789+09:00", "20240301T050000.123456-0500"]
    spellings += [1709287200.123456, 1709287200123.456, 1709287200123456, 1709287200123456789, "1709287200123456"]
    assert server.post(device, [{"time": spelling, "t": 1} for spelling in spellings])["accepted"] == len(spellings)
    assert times(server, device) == ["2024-03-01T10:00:00.123456Z"]


def test_absent_time_is_the_arrival_plus_a_microsecond_a_place(server, device):
    before = datetime.now(UTC)
    server.post(device, [{"t": 0}, 5, {"t": 2}], 207)
    first, last = map(datetime.fromisoformat, times(server, device))
    assert before <= first <= datetime.now(UTC)
    assert last - first == timedelta(microseconds=2)


def test_server_clock_ignores_the_devices_times_except_for_history(server, device):
    server.http.patch(device_path(device), json={"clock": "server"})
    before = datetime.now(UTC)
    server.post(device, [{"ts": 12, "t": 1}, {"ts": "unset", "t": 2}, at("10:00:00", t=3)])
    server.post(device, at("10:00:00", t=4), historic=True)
    kept, *arrived = times(server, device)
    assert kept == "2024-03-01T10:00:00Z"
    assert [datetime.fromisoformat(one) >= before for one in arrived] == [True] * 3


def test_time_without_offset_takes_the_parameter_then_the_devices_zone(server, device):
    reading = at("2024-03-01T12:00:00", t=1)
    reason = server.post(device, reading, 422)["rejected"][0]["reason"]
    assert all(remedy in reason for remedy in ("offset", "?tz=", "timezone"))
    server.http.patch(device_path(device), json={"timezone": "Asia/Tokyo"})
    server.post(device, reading)
    server.post(device, reading, tz="Asia/Kolkata")
    assert times(server, device) == ["2024-03-01T03:00:00Z", "2024-03-01T06:30:00Z"]


def test_services_zone_serves_devices_that_have_none(new_backend, device):
    with Server(new_backend("embedded"), SENSORDAY_TIMEZONE="Asia/Tokyo") as plain, checked(plain) as server:
        server.post(device, at("2024-03-01T01:00:00", t=1))
        assert times(server, device) == ["2024-02-29T16:00:00Z"]
        assert server.get(device, "days")["days"] == ["2024-03-01"]
        settings = server.get(device)
        assert (settings["timezone"], settings["effectiveTimezone"]) == (None, "Asia/Tokyo")


@pytest.mark.parametrize("step", [1, -1])
def test_order_of_a_batch_settles_the_repeated_hour(server, device, step):
    clock = ["01:30", "02:00", "02:30", "02:00", "02:30", "03:00"]
    batch = [at(f"2024-10-27T{time}", place=place) for place, time in enumerate(clock)]
    server.post(device, batch[::step], tz="Europe/Berlin")
    assert column(server.readings(device, date="2024-10-27", tz="Europe/Berlin"), "place") == list(range(6))
    assert times(server, device)[2:4] == ["2024-10-27T00:30:00Z", "2024-10-27T01:00:00Z"]


@pytest.mark.parametrize(("time", "cause"), [("2024-10-27T02:30", "twice"), ("2024-03-31T02:30", "skipped")])
def test_local_time_that_is_not_one_instant_is_rejected(embedded, device, time, cause):
    assert cause in embedded.post(device, at(time, t=1), 422, tz="Europe/Berlin")["rejected"][0]["reason"]


def test_time_before_2001_needs_historic(server, device):
    old = [{"ts": "1969-12-31T23:59:59.5Z", "t": 1}, {"ts": 12345, "t": 1}, {"ts": "2000-12-31T23:59:59Z", "t": 1}]
    verdict = server.post(device, [*old, {"ts": "2001-01-01T00:00:00Z", "t": 1}], 207)
    assert ["historic=true" in note["reason"] for note in verdict["rejected"]] == [True] * 3
    server.post(device, old, historic=True)
    assert times(server, device)[:2] == ["1969-12-31T23:59:59.500000Z", "1970-01-01T03:25:45Z"]


def test_time_ahead_is_warned_of_then_rejected(server, device):
    batch = [at(from_now(minutes=minutes), t=minutes) for minutes in (9, 20, 24 * 60 - 1, 24 * 60 + 10)]
    verdict = server.post(device, batch, 207)
    assert [note["index"] for note in verdict["warnings"]] == [1, 2]
    assert [note["index"] for note in verdict["rejected"]] == [3]
    assert server.get(device, "latest")["values"]["t"]["value"] == 24 * 60 - 1
