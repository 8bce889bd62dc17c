"""The calls that the adapters make, held to the SDK's own models and to DynamoDB's stricter rules."""

import base64
import json
from urllib.parse import parse_qs, urlsplit

import botocore.session
import pytest
from botocore.validate import validate_parameters

from sensorday.core.errors import Invalid, Misconfigured
from sensorday.store.aws.clients import is_aws_endpoint
from sensorday.store.conditions import exists
from sensorday.store.ports import Change
from tests.reliability import faults
from tests.reliability.fault_proxy import Answer
from tests.reliability.kit import DATE, picture, readings


@pytest.fixture
async def ports(faulty):
    async with faulty.backend.open() as opened:
        yield opened


def test_every_dynamodb_call_fits_the_service_model(faulty, device):
    """The service turns the SDK's validation off, and writes a batch's JSON itself."""
    sent = []
    faulty.dynamodb.fault = lambda call: sent.append(call) or call.forward()
    path = f"/v1/devices/{device}"
    image = base64.b64encode(picture(1)).decode()
    faulty.post(device, [*readings(60, door=True, note="", t=-0.5), *readings(1, first=60, image=image)])
    for method, route, options in [
        ("PATCH", path, {"json": {"group": device, "name": None, "metrics": {"n": {"unit": "V"}}}}),
        ("GET", f"{path}/readings?date={DATE}&where=n:in:1,2&where=t:outside:1,2&where=note:missing", {}),
        ("GET", f"{path}/series?date={DATE}", {}),
        ("GET", f"{path}/days", {}),
        ("GET", f"/v1/devices?group={device}&sort=lastSeen", {}),
        ("DELETE", f"{path}/readings?date={DATE}", {}),
    ]:
        faulty.http.request(method, route, **options).raise_for_status()
    model = botocore.session.get_session().get_service_model("dynamodb")
    for call in sent:
        request = json.loads(call.body)
        validate_parameters(request, model.operation_model(call.operation).input_shape)
        if call.operation == "BatchWriteItem":
            assert 1 <= len(request["RequestItems"][faulty.backend.name]) <= 25
    made = {call.operation for call in sent}
    assert made >= {"GetItem", "BatchGetItem", "Query", "BatchWriteItem", "UpdateItem"}
    assert "Scan" not in made


@pytest.mark.parametrize(
    ("url", "is_aws"),
    [
        ("https://s3.eu-central-1.amazonaws.com", True),
        ("https://s3.eu-central-1.amazonaws.com:443/", True),
        ("https://s3.eusc-de-east-1.amazonaws.eu", True),
        ("https://s3.cn-north-1.amazonaws.com.cn", True),
        ("https://dynamodb.eu-west-1.api.aws", True),
        ("https://s3.example.com/s3.amazonaws.com", False),
        ("http://127.0.0.1:8333", False),
    ],
)
def test_aws_is_told_from_other_servers_in_every_partition(url, is_aws):
    assert is_aws_endpoint(url) == is_aws


@pytest.mark.anyio
async def test_what_sqlite_takes_as_nothing_is_not_sent_as_an_invalid_call(ports, device):
    table, _ = ports
    assert await table.update(device, "a", Change(add={"s": ["x", "x"], "t": []}, discard={"u": []})) == {"s": ["x"]}
    assert await table.update(device, "a", Change()) == {"s": ["x"]}
    assert (await table.query(device, "b", "a", limit=1)).rows == []
    assert (await table.query(device, None, "", limit=1)).rows == []
    assert (await table.query(device, "", None, limit=1)).rows == [("a", {"s": ["x"]})]


@pytest.mark.anyio
async def test_a_filter_that_dynamodb_refuses_is_the_callers_fault(faulty, ports):
    faulty.dynamodb.fault = faults.error(400, "ValidationException")
    with pytest.raises(Invalid):
        await ports[0].query("a", limit=1, where=exists("n"))


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("old", "new", "remedy"),
    [(b'"ACTIVE"', b'"ARCHIVED"', "KMS key"), (b'"AttributeType":"S"', b'"AttributeType":"N"', "not Sensorday's")],
)
async def test_a_table_that_cannot_work_is_named_as_such(faulty, ports, old, new, remedy):
    faulty.dynamodb.fault = lambda call: Answer.of_json(json.loads(call.forward().body.replace(old, new)))
    with pytest.raises(Misconfigured, match=remedy):
        await ports[0].check()


@pytest.mark.anyio
async def test_an_s3_answer_that_is_not_xml_is_tried_again(faulty, ports):
    faulty.s3.fault = faults.at_first(lambda _: Answer(200, b"<PutObjectResu"))
    await ports[1].put("images/tried-again", b"bytes", "image/png")
    faulty.s3.mend()
    assert await ports[1].get("images/tried-again") == b"bytes"


@pytest.mark.anyio
async def test_links_are_signed_for_the_region_that_the_bucket_is_in(faulty, ports):
    there = {"x-amz-bucket-region": "eu-west-1"}
    faulty.s3.fault = lambda call: Answer(200 if "/eu-west-1/" in call.headers["authorization"] else 301, headers=there)
    await ports[1].check()
    link, seconds = await ports[1].link("images/a")
    query = parse_qs(urlsplit(link).query)
    assert "/eu-west-1/s3/aws4_request" in query["X-Amz-Credential"][0]
    assert query["X-Amz-Expires"] == [str(seconds)]
