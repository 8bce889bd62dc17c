"""Filters, run by the store, against Python's Decimal."""

import random
from decimal import Decimal

import pytest

from sensorday.core.errors import Invalid
from sensorday.core.selection import parse_filter
from sensorday.core.times import SECOND
from tests.storage.replicas import MARCH_1, days_from, draft

pytestmark = pytest.mark.anyio

DAY_1 = days_from(MARCH_1)
NAMES = ["t", "size", 'odd "name": #0 (a.b[0])', "温度", "pk"]
MEANINGS = {
    "eq": lambda x, a: x == a,
    "ne": lambda x, a: x != a,
    "lt": lambda x, a: x < a,
    "lte": lambda x, a: x <= a,
    "gt": lambda x, a: x > a,
    "gte": lambda x, a: x >= a,
    "between": lambda x, a, b: a <= x <= b,
    "outside": lambda x, a, b: not a <= x <= b,
    "in": lambda x, *choices: x in choices,
}


def random_number(rng):
    digits = rng.choice([1, 2, 3, 17, 20, 38])
    units = rng.randrange(10 ** (digits - 1), 10**digits) * rng.choice([1, 1, -1, 0])
    return Decimal(f"{units}E-{rng.choice([0, 1, 2, digits - 1, digits + 3])}")


def random_filter(rng, numbers):
    name, operator = rng.choice(NAMES), rng.choice(list(MEANINGS))
    count = {"between": 2, "outside": 2, "in": 3}.get(operator, 1)
    arguments = sorted(rng.choice([rng.choice(numbers), random_number(rng)]) for _ in range(count))
    quoted = '"' + name.replace('"', '""') + '"'
    text = f"{quoted}:{operator}:{','.join(map(str, arguments))}"
    return text, lambda row: name in row and MEANINGS[operator](row[name], *arguments)


async def test_number_filters_agree_with_decimal_across_scales(ports, new_replica):
    rng, replica = random.Random(7), new_replica()
    numbers = [random_number(rng) for _ in range(30)]
    rows = [{name: rng.choice(numbers) for name in rng.sample(NAMES, 3)} for _ in range(40)]
    ids = await replica.write(*(draft("d", MARCH_1 + place * SECOND, **row) for place, row in enumerate(rows)))
    sizes = set()
    for _ in range(100):
        texts, tests = zip(*(random_filter(rng, numbers) for _ in range(rng.choice([1, 1, 2]))), strict=True)
        found = await replica.readings("d", DAY_1, filters=list(map(parse_filter, texts)))
        expected = [key for key, row in zip(ids, rows, strict=True) if all(test(row) for test in tests)]
        assert [reading.data_id for reading in found] == expected, texts
        sizes.add(len(expected))
    assert len(sizes) > 10


async def test_a_metric_of_mixed_types_is_compared_type_by_type(ports, new_replica):
    replica = new_replica()
    values = [12, Decimal("12.5"), True, False, "0012", "error 7", ""]
    ids = await replica.write(*(draft("d", MARCH_1 + n, x=value) for n, value in enumerate(values)))
    ids += await replica.write(draft("d", MARCH_1 + SECOND, other=1))
    cases = {
        "x:gt:12": [1],
        "x:eq:true": [2],
        "x:eq:0012": [0, 4],
        "x:ne:12": [1, 2, 3, 4, 5, 6],
        "x:in:false,error 7,12.50": [1, 3, 5],
        "x:begins:err": [5],
        "x:contains:1": [4],
        'x:eq:""': [6],
        "x:gte:a": [5],
        "x:between:12.1,12.2": [],
        "x:exists": [0, 1, 2, 3, 4, 5, 6],
        "x:missing": [7],
        "never:missing": list(range(8)),
        "never:ne:1": [],
        "x:in:" + ",".join(map(str, range(250))): [0],
    }
    for text, places in cases.items():
        found = await replica.readings("d", DAY_1, filters=[parse_filter(text)])
        assert [reading.data_id for reading in found] == [ids[place] for place in places], text


async def test_filters_too_large_for_dynamodb_are_refused_on_every_store(ports, new_replica):
    replica = new_replica()
    await replica.write(draft("d", MARCH_1, x=1))
    with pytest.raises(Invalid, match="too large"):
        await replica.readings("d", DAY_1, filters=[parse_filter("x:in:" + ",".join(map(str, range(1200))))])
