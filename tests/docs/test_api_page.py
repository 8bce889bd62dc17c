import json
import re

import pytest

from sensorday.core import limits
from tests.docs.tables import fresh_pages
from tests.support.contract import OPENAPI, at, picture
from tests.support.manual import first_column, page, run_shell, section
from tests.support.service import Server, device_path


def fits(shown, actual):
    """Equality, where … in the page stands for any text."""
    if isinstance(shown, dict):
        return shown.keys() == actual.keys() and all(fits(shown[key], actual[key]) for key in shown)
    if isinstance(shown, list):
        return len(shown) == len(actual) and all(map(fits, shown, actual))
    if shown == "…":
        return bool(actual)
    return re.fullmatch(re.escape(shown).replace("…", ".+"), actual) if isinstance(shown, str) else shown == actual


@pytest.mark.slow
@pytest.mark.parametrize("name", ["api.md", "fleet.md", "access.md", "../../README.md"])
def test_examples_give_the_answers_shown(new_backend, tmp_path, name):
    (tmp_path / "photo.jpg").write_bytes(picture())
    examples = re.findall(r"```sh\n(.*?)```\n(?:```json\n(.*?)```)?", page(name), re.DOTALL)
    assert sum(bool(shown) for _, shown in examples) == page(name).count("```json") > 0
    with Server(new_backend("embedded")) as server:
        for script, shown in examples:
            printed = run_shell(script, tmp_path, URL=server.url, TOKEN=server.token)
            assert not shown or fits(json.loads(shown), json.loads(printed)), printed


def test_ranges_and_filters_work_as_written(embedded, device):
    reading = at("2025-06-01T00:30Z", temperature=21.37, door=True, status="low, battery") | {"dataId": "a1"}
    embedded.post(device, [reading, at("2025-06-01T00:40Z", status="error")])
    embedded.http.post(device_path(device) + "/images?timestamp=2025-06-01T00:50Z", content=picture())
    filters = [f"date=2025-06-01&where={one}" for one in first_column(section("api.md", "Filters"))]
    ranges = first_column(section("api.md", "Ranges"))
    assert (len(filters), len(ranges)) == (8, 6)
    for query in filters + ranges:
        assert embedded.http.get(f"{device_path(device)}/readings?{query}").json()["readings"], query


def test_generated_tables_match_the_code():
    for path, text in fresh_pages():
        assert path.read_text(encoding="utf-8") == text, f"{path.name} is stale; run `make schemas`"


def test_route_table_matches_the_service():
    rows = re.findall(r"\| `(/[^`]*)` \| (.*)", section("api.md", "Routes"))
    listed = {(method.lower(), path) for path, methods in rows for method in re.findall("[A-Z]+", methods)}
    assert listed == {(method, path) for path, methods in OPENAPI["paths"].items() for method in methods}


def test_every_limit_is_stated():
    table = section("api.md", "Limits")
    for name, value in vars(limits).items():
        if name.isupper():
            forms = [f"{value:,}", f"{value / 2**20:g} MiB", f"{value / 2**10:g} KiB", f"{value / 10**6:g} megapixels"]
            assert any(re.search(rf" {re.escape(form)}\b(?!,\d)", table) for form in forms), name
