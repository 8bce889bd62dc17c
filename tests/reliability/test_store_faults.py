"""DynamoDB and S3 misbehave: clients get a true success or a prompt 503, and the service recovers by itself."""

from functools import partial

import pytest

from tests.reliability import faults
from tests.reliability.kit import (
    DATE,
    MIDNIGHT,
    assert_no_crash_logged,
    assert_unavailable,
    metric,
    picture,
    promptly,
    readings,
    side_by_side,
    stored_numbers,
)
from tests.support.processes import wait_until

PASSING = {
    "throttling": faults.throttle,
    "request limit": faults.error(400, "RequestLimitExceeded"),
    "500": faults.error(500, "InternalServerError"),
    "gateway page": faults.gateway_page,
    "cut connection": faults.cut,
    "lost answer": faults.lose_answer,
}


def post_picture(server, device, data):
    return server.http.post(f"/v1/devices/{device}/images", content=data, params={"timestamp": MIDNIGHT})


def wait_until_ready(server):
    wait_until(lambda: server.http.get("/readyz").status_code == 200, "/readyz")


@pytest.mark.parametrize("name", PASSING)
def test_a_passing_dynamodb_fault_on_every_call_is_hidden(faulty, device, name):
    retries = metric(faulty, "store_retries_total")
    faulty.dynamodb.fault = faults.at_first(PASSING[name])
    faulty.post(device, readings(20))
    assert stored_numbers(faulty, device) == list(range(20))
    assert metric(faulty, "store_retries_total") >= retries + 5


@pytest.mark.parametrize(
    "fault",
    [faults.error(503, "SlowDown"), faults.error(400, "RequestTimeout"), faults.error(400, "BadDigest"), faults.cut],
    ids=["SlowDown", "RequestTimeout", "BadDigest", "cut connection"],
)
def test_a_passing_s3_fault_is_hidden(faulty, device, fault):
    faulty.s3.fault = faults.only("PUT", faults.at_first(fault, times=2))
    assert post_picture(faulty, device, picture(1)).status_code == 201
    (reading,) = faulty.readings(device, date=DATE)
    assert faulty.client().get(reading["image"]["url"]).content == picture(1)


def test_one_hung_call_is_given_up_and_sent_again(faulty, device):
    faulty.post(device, readings(1))
    faulty.dynamodb.fault = faults.only("BatchWriteItem", faults.at_first(faults.hang))
    promptly(lambda: faulty.post(device, readings(1, first=1)))
    assert stored_numbers(faulty, device) == [0, 1]


def test_unprocessed_items_and_keys_are_sent_again(faulty, device):
    faulty.dynamodb.fault = faults.leave_unprocessed(lambda place, _: place % 2)
    faulty.post(device, readings(300))
    assert stored_numbers(faulty, device) == list(range(300))
    members = [f"{device}-{n}" for n in range(8)]
    for member in members:
        faulty.http.patch(f"/v1/devices/{member}", json={"group": device}).raise_for_status()
    listed = faulty.http.get("/v1/devices", params={"group": device}).json()["devices"]
    assert [one["deviceId"] for one in listed] == members


def test_an_answer_that_fails_its_checksum_is_not_believed(faulty, device):
    faulty.post(device, readings(3))
    faulty.dynamodb.fault = faults.at_first(faults.damage)
    assert stored_numbers(faulty, device) == [0, 1, 2]


def test_writes_that_land_without_an_answer_are_stored_once_when_resent(faulty, device):
    faulty.dynamodb.fault = faults.only("BatchWriteItem", faults.lose_answer)
    assert_unavailable(faulty.http.post(f"/v1/devices/{device}/readings", json=readings(5)))
    faulty.dynamodb.mend()
    assert stored_numbers(faulty, device) == list(range(5))
    faulty.post(device, readings(5))
    assert stored_numbers(faulty, device) == list(range(5))


def test_a_fault_in_mid_batch_is_a_503_and_never_a_207(faulty, device):
    batch = [*readings(60), {"timestamp": "nonsense", "n": 0}]
    faulty.dynamodb.fault = faults.leave_unprocessed(lambda _, item: '"N": "41"' in item)
    assert_unavailable(faulty.http.post(f"/v1/devices/{device}/readings", json=batch))
    faulty.dynamodb.mend()
    assert faulty.post(device, batch, 207)["accepted"] == 60
    assert stored_numbers(faulty, device) == list(range(60))


@pytest.mark.parametrize("outage", ["throttling", "hang", "closed port", "slow", "denied"])
def test_every_route_answers_503_in_time_during_an_outage_and_works_after_it(faulty, device, outage):
    writer, reader, path = faulty.new_token("write"), faulty.new_token("read"), f"/v1/devices/{device}"
    faulty.post(device, readings(1))
    lasting = {"hang": faults.hang, "slow": faults.slow(1.9), "denied": faults.error(400, "AccessDeniedException")}
    faulty.dynamodb.fault = (lasting | PASSING).get(outage)
    if outage == "closed port":
        faulty.dynamodb.go_down()

    def send(token, method, route, **options):
        with faulty.client(token) as client:
            return promptly(lambda: client.request(method, route, **options))

    requests = [
        partial(send, writer, "POST", path + "/readings", json=readings(1, first=1, new=1)),
        partial(send, writer, "POST", f"{path}-new/readings", json=readings(1)),
        partial(send, reader, "GET", path + "/readings", params={"date": DATE}),
        partial(send, reader, "GET", path + "/readings", params={"date": DATE, "format": "csv"}),
        partial(send, reader, "GET", path + "/series", params={"date": DATE}),
        partial(send, reader, "GET", path + "/latest"),
        partial(send, faulty.token, "PATCH", path, json={"name": "Greenhouse"}),
    ]
    for response in side_by_side(requests):
        if outage != "slow" or response.is_error:  # A later try may finish what the first began.
            assert_unavailable(response)
    assert faulty.http.get("/healthz").status_code == 200
    faulty.dynamodb.mend()
    assert [request().status_code for request in requests] == [201, 201, 200, 200, 200, 200, 200]
    assert stored_numbers(faulty, device) == [0, 1]
    assert_no_crash_logged(faulty)


def test_no_reading_points_at_a_picture_that_s3_did_not_take(faulty, device):
    small, large = picture(1), picture(2, side=1700)
    faulty.s3.fault = faults.hang
    posts = [partial(promptly, partial(post_picture, faulty, device, data)) for data in (small, large)]
    for response in side_by_side(posts):
        assert_unavailable(response)
    faulty.post(device, readings(1))
    assert [one.get("image") for one in faulty.readings(device, date=DATE)] == [None]
    faulty.s3.mend()
    assert post_picture(faulty, device, small).status_code == 201


def test_a_large_picture_may_take_longer_while_s3_answers(faulty, device):
    faulty.s3.fault = faults.only("PUT", faults.slow(4))
    assert post_picture(faulty, device, picture(2, side=1700)).status_code == 201


def test_a_large_batch_may_take_longer_while_it_makes_progress(faulty, device):
    faulty.dynamodb.fault = faults.only("BatchWriteItem", faults.slow(0.8))
    response = faulty.http.post(f"/v1/devices/{device}/readings", json=readings(2400))
    assert response.status_code == 201
    assert response.elapsed.total_seconds() > 4


@pytest.mark.parametrize(
    ("store", "fault"),
    [("dynamodb", faults.hang), ("s3", faults.error(403, "AccessDenied"))],
    ids=["DynamoDB hangs", "S3 denies"],
)
def test_readyz_follows_each_store(faulty, store, fault):
    wait_until_ready(faulty)
    getattr(faulty, store).fault = fault
    with faulty.client() as anyone:
        ask = partial(promptly, lambda: anyone.get("/readyz"))
        assert_unavailable(wait_until(lambda: (answer := ask()).is_error and answer, "a 503", 10))
        getattr(faulty, store).mend()
        wait_until_ready(faulty)


@pytest.mark.parametrize(
    ("store", "operation"), [("dynamodb", "BatchWriteItem"), ("dynamodb", "UpdateItem"), ("s3", "PUT")]
)
def test_readyz_fails_while_writes_alone_are_denied(faulty, device, store, operation):
    wait_until_ready(faulty)
    getattr(faulty, store).fault = faults.only(operation, faults.error(403, "AccessDenied"))
    assert_unavailable(post_picture(faulty, device, picture(1)))
    assert_unavailable(wait_until(lambda: (answer := faulty.http.get("/readyz")).is_error and answer, "a 503", 10))
    getattr(faulty, store).mend()
    wait_until_ready(faulty)


@pytest.mark.parametrize("reading", [{"new": 1}, {"timestamp": MIDNIGHT - 86400}], ids=["new metric", "new day"])
def test_requests_that_wait_for_one_another_all_get_their_503_in_time(faulty, device, reading):
    """Each needs the same record written, and they take turns."""
    faulty.post(device, readings(1))
    faulty.dynamodb.fault = faults.only("UpdateItem", faults.hang)
    post = partial(faulty.http.post, f"/v1/devices/{device}/readings", json=readings(1)[0] | reading)
    for response in promptly(partial(side_by_side, [post] * 4)):
        assert_unavailable(response)
