"""The template, against what `init` creates and what the service calls."""

import subprocess
import sys
from pathlib import Path

import boto3
import pytest
from aiobotocore.client import AioBaseClient
from cfnlint.decode import cfn_yaml

from sensorday.backup.dump import dump
from sensorday.backup.load import Loader
from sensorday.store.dynamodb.table import table_definition
from tests.operations.stores import in_process, picture
from tests.support import ROOT

TEMPLATE = ROOT / "schemas" / "cloudformation.yaml"
RESOURCES = cfn_yaml.load(str(TEMPLATE))["Resources"]

# The operations that IAM knows under another name.
ACTIONS = {"s3:HeadObject": "s3:GetObject", "s3:HeadBucket": "s3:ListBucket"}


@pytest.mark.slow
def test_cfn_lint_passes():
    done = subprocess.run([Path(sys.executable).with_name("cfn-lint"), TEMPLATE], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_table_is_the_services_and_data_outlives_the_stack():
    properties = dict(RESOURCES["Table"]["Properties"])
    assert properties.pop("PointInTimeRecoverySpecification") == {"PointInTimeRecoveryEnabled": True}
    assert properties == table_definition()
    for name in ("Table", "Bucket"):
        assert RESOURCES[name]["DeletionPolicy"] in ("Retain", "RetainExceptOnCreate")
        assert RESOURCES[name]["UpdateReplacePolicy"] == "Retain"


def test_a_stack_holds_what_init_creates(new_backend):
    made = new_backend("moto")
    stacks = boto3.client("cloudformation", endpoint_url=made.dynamodb_url)
    stacks.create_stack(StackName=made.name, TemplateBody=TEMPLATE.read_text(), Capabilities=["CAPABILITY_IAM"])
    outputs = {one["OutputKey"]: one["OutputValue"] for one in stacks.describe_stacks()["Stacks"][-1]["Outputs"]}

    def shape(name):
        table = made.boto3_client("dynamodb").describe_table(TableName=name)["Table"]
        indexes = [(one["IndexName"], one["KeySchema"], one["Projection"]) for one in table["GlobalSecondaryIndexes"]]
        return table["KeySchema"], table["AttributeDefinitions"], table["BillingModeSummary"]["BillingMode"], indexes

    assert shape(outputs["Table"]) == shape(made.name)
    blocked = made.boto3_client("s3").get_public_access_block(Bucket=made.name)["PublicAccessBlockConfiguration"]
    assert RESOURCES["Bucket"]["Properties"]["PublicAccessBlockConfiguration"] == blocked
    rules = made.boto3_client("s3").get_bucket_cors(Bucket=made.name)["CORSRules"]
    assert RESOURCES["Bucket"]["Properties"]["CorsConfiguration"]["CorsRules"] == rules
    assert [rule["AllowedMethods"] for rule in rules] == [["GET"]]


async def use_everything(store, http):
    async def ask(method, path, **options):
        return (await http.request(method, path, **options)).raise_for_status()

    device, span = "/v1/devices/a", "?from=2024-03-01&to=2024-03-02"
    token = (await ask("POST", "/v1/tokens", json={"role": "write"})).json()
    as_device = {"Authorization": f"Bearer {token['token']}"}
    await ask("PATCH", device, json={"group": "g", "metrics": {"t": {"unit": "K"}}})
    await ask("PATCH", "/v1/devices/b", json={"group": "g"})  # One device alone is sorted without an index.
    await ask("POST", f"{device}/readings", json=[{"ts": 1709251200, "t": 1}, {"t": 2}, {}], headers=as_device)
    stored = await ask("POST", f"{device}/images?timestamp=1709337600", content=picture(0))
    reading = f"{device}/readings/{stored.json()['dataIds'][0]}"
    lists = [f"/v1/devices?{query}" for query in ("", "sort=lastSeen", "group=g", "group=g&sort=lastSeen")]
    routes = [f"{device}/{route}" for route in (f"readings{span}&where=t:gt:0", f"series{span}", "latest", "problems")]
    for path in ("/readyz", "/metrics", "/v1/tokens", device, reading, *lists, *routes):
        await ask("GET", path)
    await store.problems.write_due()
    records = [record async for record in dump(store, [])]
    for path in (reading, f"{device}/readings{span}", device, f"/v1/tokens/{token['id']}"):
        await ask("DELETE", path)
    await Loader(store).load(records)


@pytest.mark.anyio
async def test_the_policy_allows_exactly_the_calls_that_are_made(new_backend, monkeypatch):
    backend, made, real = new_backend("moto"), set(), AioBaseClient._make_api_call

    def recorded(client, operation, parameters):
        service = client.meta.service_model.service_name
        if service == "s3":
            resource = "${Bucket.Arn}" + (f"/{parameters['Key'].split('/')[0]}/*" if "Key" in parameters else "")
        else:
            resource = "${Table.Arn}" + ("/index/*" if "IndexName" in parameters else "")
        made.add((ACTIONS.get(f"{service}:{operation}", f"{service}:{operation}"), resource))
        return real(client, operation, parameters)

    monkeypatch.setattr(AioBaseClient, "_make_api_call", recorded)
    async with in_process(backend) as (store, http):
        await use_everything(store, http)
    statements = RESOURCES["ServicePolicy"]["Properties"]["PolicyDocument"]["Statement"]
    assert {one["Effect"] for one in statements} == {"Allow"}
    assert {(action, one["Resource"]["Fn::Sub"]) for one in statements for action in one["Action"]} == made
    assert not any(action == "dynamodb:Scan" for action, _ in made)
