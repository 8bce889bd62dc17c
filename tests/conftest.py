import os
import tempfile
import uuid
from contextlib import ExitStack

import pytest
from hypothesis import HealthCheck, settings

from tests.support import IN_CI, SAMPLES
from tests.support.mosquitto import Mosquitto
from tests.support.processes import clean_environment
from tests.support.service import Server
from tests.support.stand_ins import Backend, find_program, run_dynalite, run_ministack, run_moto

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_configure(config):
    config.addinivalue_line("markers", "samples: reads the public sample files beside the checkout")
    # No test may see the developer's AWS account or their own Sensorday data.
    folder = tempfile.TemporaryDirectory()
    config.add_cleanup(folder.cleanup)
    environment = clean_environment(SENSORDAY_DATA_DIR=folder.name)
    os.environ.clear()
    os.environ.update(environment)


def pytest_collection_modifyitems(config, items):
    if not SAMPLES.is_dir():
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("samples")])
        items[:] = [item for item in items if not item.get_closest_marker("samples")]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _fail_skips_in_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _fail_skips_in_ci((yield))


def _fail_skips_in_ci(report):
    if IN_CI and report.skipped:
        report.outcome, report.longrepr = "failed", f"a skip is a failure in CI: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="session")
def program():
    """`program(name)` is the path of an optional program. It skips the test on a machine without it."""
    return lambda name: find_program(name) or pytest.skip(f"{name} is not installed; .ci/run installs it")


@pytest.fixture(scope="session")
def new_broker(program, tmp_path_factory):
    path = program("mosquitto")
    return lambda settings="": Mosquitto(path, tmp_path_factory.mktemp("mosquitto"), settings)


@pytest.fixture(scope="session")
def new_backend(program, tmp_path_factory):
    """`new_backend(kind)` is an empty store: embedded, moto, dynalite (with moto's S3) or ministack."""
    urls = {}

    def url(name):
        if name not in urls:
            if name != "moto":
                program(name)
            runners = {"moto": lambda _: run_moto(), "dynalite": run_dynalite, "ministack": run_ministack}
            urls[name] = running.enter_context(runners[name](tmp_path_factory.mktemp(name)))
        return urls[name]

    def make(kind):
        folder = tmp_path_factory.mktemp("data")
        if kind == "embedded":
            return Backend(kind, folder)
        return Backend.on_aws(kind, folder, url(kind), url("moto" if kind == "dynalite" else kind))

    with ExitStack() as running:
        yield make


@pytest.fixture(scope="session")
def server_on(new_backend):
    """`server_on(kind)` is a service that the whole run shares. Tests keep apart by using their own `device`."""
    servers = {}

    def get(kind):
        if kind not in servers:
            servers[kind] = running.enter_context(Server(new_backend(kind)))
        return servers[kind]

    with ExitStack() as running:
        yield get


@pytest.fixture(params=["embedded", "moto", "dynalite", "ministack"])
def server(request, server_on):
    """The service on each store in turn."""
    return server_on(request.param)


@pytest.fixture(params=["embedded", "dynalite"])
def bulk_server(request, server_on):
    """The service on the stores that are quick enough for thousands of readings."""
    return server_on(request.param)


@pytest.fixture
def embedded(server_on):
    return server_on("embedded")


@pytest.fixture
def device():
    return f"dev-{uuid.uuid4().hex[:12]}"
