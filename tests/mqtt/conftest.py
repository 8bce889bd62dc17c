import pytest


@pytest.fixture
def broker(new_broker):
    with new_broker() as running:
        yield running
