import pytest

from sensorday.core.times import DAY, HOUR
from sensorday.server.stores import reading_store_for
from sensorday.store.dynamodb.readings import DynamoReadings
from tests.storage.replicas import MARCH_1, Clock, Replica


@pytest.fixture(params=["embedded", "moto", "dynalite", "ministack"])
async def ports(request, new_backend):
    """An empty table and object store of each kind in turn."""
    async with new_backend(request.param).open() as opened:
        yield opened


@pytest.fixture
def new_readings(request):
    """The engine that the service uses with `ports`. Tests marked `item_engine` get DynamoDB's on any table."""
    if request.node.get_closest_marker("item_engine"):
        return DynamoReadings
    return reading_store_for(is_embedded=request.node.callspec.params["ports"] == "embedded")


@pytest.fixture
def clock():
    """Noon on the day after MARCH_1."""
    return Clock(MARCH_1 + DAY + 12 * HOUR)


@pytest.fixture
async def new_replica(ports, clock, new_readings):
    replicas = []

    def make(own_clock=clock):
        replicas.append(Replica(ports, own_clock, new_readings))
        return replicas[-1]

    yield make
    for replica in replicas:
        await replica.crash()
