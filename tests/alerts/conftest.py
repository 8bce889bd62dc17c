from contextlib import AsyncExitStack

import pytest

from tests.alerts.receivers import Mailbox, Receiver
from tests.alerts.simulation import Simulation
from tests.support.checked_servers import bulk_server, embedded  # noqa: F401


@pytest.fixture
async def simulate(new_backend, monkeypatch):
    """`await simulate(replicas=1)` is a service on an empty store, whose time passes only when told to."""

    async def make(replicas=1, kind="embedded"):
        backend = new_backend(kind)
        simulation = Simulation(await stack.enter_async_context(backend.open()), backend, replicas, monkeypatch)
        stack.push_async_callback(simulation.close)
        await simulation.start_missing()
        return simulation

    async with AsyncExitStack() as stack:
        yield make


@pytest.fixture
def receiver():
    with Receiver() as running:
        yield running


@pytest.fixture
def mailbox():
    with Mailbox() as running:
        yield running
