import json
import re

import pytest

from sensorday.query.influxql.language import budget
from sensorday.query.influxql.language.expressions import MATH
from sensorday.query.influxql.language.functions import AGGREGATES, TRANSFORMS
from tests.support.manual import blocks, run_shell, section
from tests.support.service import Server


@pytest.mark.slow
def test_the_examples_run_and_give_the_answer_shown(new_backend, tmp_path):
    with Server(new_backend("embedded")) as server:
        query, _ = (run_shell(one, tmp_path, URL=server.url, TOKEN=server.token) for one in blocks("influxql.md", "sh"))
    assert [json.loads(query)] == list(map(json.loads, blocks("influxql.md", "json")))


def test_the_functions_listed_are_those_supported():
    rows = re.findall(
        r"^\| (?:Aggregates|Selectors|Transformations|Mathematics) .*", section("influxql.md", "Statements"), re.M
    )
    assert set(re.findall(r"`(\w+)`", "".join(rows))) == {*AGGREGATES, *TRANSFORMS, *MATH}


def test_every_limit_is_stated():
    table = section("influxql.md", "Limits")
    for name, value in vars(budget).items():
        if name.startswith("MAX_"):
            assert re.search(rf" ({value:,}|{value // 1024} KiB)\b(?!,\d)", table), name
