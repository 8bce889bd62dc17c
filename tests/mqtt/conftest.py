import pytest

from tests.support.mosquitto import PROGRAM, Mosquitto


@pytest.fixture(scope="session")
def new_broker(tmp_path_factory):
    if not PROGRAM:
        pytest.skip("mosquitto is not installed; .ci/run installs it")
    return lambda settings="": Mosquitto(tmp_path_factory.mktemp("mosquitto"), settings)


@pytest.fixture
def broker(new_broker):
    with new_broker() as running:
        yield running
