"""The service's own ages, and what it says of its disk."""

import json
import time

from tests.operations.stores import assert_refused
from tests.reliability.kit import metric
from tests.support.embedded import put_record
from tests.support.processes import wait_until
from tests.support.service import Server, run_command

DAY = 86_400


def test_the_services_age_holds_unless_a_device_has_its_own_and_the_space_returns(new_backend):
    backend, now = new_backend("embedded"), int(time.time())
    history = [{"timestamp": now - 60 - n * 600, "t": n, "note": f"{hash((n, 1.5)):x}" * 4} for n in range(14_400)]
    with Server(backend) as server:
        server.post("a", history)
        server.post("archive", history[-9:])
        server.http.patch("/v1/devices/archive", json={"keep": {"readings": "forever"}})
        assert server.http.get("/v1/service").json()["disk"]["daysLeft"] is None
    before = (backend.folder / "sensorday.db").stat().st_size
    samples = [[(now - days * DAY) * 10**6, days * 10**15] for days in (4, 3, 2, 1)]
    put_record(backend, "#store", "disk", {"history": json.dumps(samples)})

    with Server(backend, SENSORDAY_KEEP_READINGS="36h") as server:
        assert "older than the 36h" in server.post("a", history[-1], 422)["rejected"][0]["reason"]
        wait_until(lambda: metric(server, "expired_total", kind="readings") >= 14_400 - 216, "expiry")
        assert len(server.readings("a", start="2020-01-01")) in (215, 216)
        assert len(server.readings("archive", start="2020-01-01")) == 9
        wait_until(lambda: metric(server, "database_bytes") < before / 4, "the space")

        service = server.http.get("/v1/service").json()
        assert service["keep"] == {"readings": "36h", "pictures": None}
        assert service["disk"]["daysLeft"] is not None
        assert 0 < metric(server, "disk_days_left") < 1
        with server.client(server.new_token("read", "a")) as customer:
            assert customer.get("/v1/service").json()["disk"] is None


def test_a_mistyped_age_stops_the_start():
    assert_refused(run_command("serve", "--port", 0, SENSORDAY_KEEP_PICTURES="30"), "SENSORDAY_KEEP_PICTURES")
