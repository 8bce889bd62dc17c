"""The shared servers with every answer checked against the OpenAPI document, for a conftest.py to import."""

import pytest

from tests.support.contract import checked


@pytest.fixture
def server(server):
    with checked(server) as strict:
        yield strict


@pytest.fixture
def bulk_server(bulk_server):
    with checked(bulk_server) as strict:
        yield strict


@pytest.fixture
def embedded(embedded):
    with checked(embedded) as strict:
        yield strict
