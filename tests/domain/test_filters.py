import pytest
from hypothesis import given
from hypothesis import strategies as st

from sensorday.core.errors import Invalid
from sensorday.core.selection import Filter, parse_filter

AWKWARD = st.lists(st.sampled_from([*'a:,"\\ 温', ":eq", ":in:"]), max_size=8).map("".join)


def quoted(text):
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'


@given(AWKWARD.filter(bool), st.lists(AWKWARD, min_size=1, max_size=4))
def test_any_name_and_arguments_can_be_quoted(name, arguments):
    listed = ",".join(map(quoted, arguments))
    assert parse_filter(f"{quoted(name)}:in:{listed}") == Filter(name, "in", tuple(arguments))
    assert parse_filter(f"{quoted(name)}:eq:{quoted(arguments[0])}") == Filter(name, "eq", (arguments[0],))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("t:gt:-1.5", Filter("t", "gt", ("-1.5",))),
        ("t:gte: 5", Filter("t", "gte", ("5",))),
        ("t:between:1, 2", Filter("t", "between", ("1", "2"))),
        ("DHT22.Temperature:exists", Filter("DHT22.Temperature", "exists", ())),
        ("urn:dev:t:missing", Filter("urn:dev:t", "missing", ())),
        ("mac:eq:aa:in:cc", Filter("mac", "eq", ("aa:in:cc",))),
        ("s:contains: a,b", Filter("s", "contains", (" a,b",))),
        ('s:eq:"say ""hi"""', Filter("s", "eq", ('say "hi"',))),
        ('s:eq:""', Filter("s", "eq", ("",))),
        ('s:in:"a,b", c', Filter("s", "in", ("a,b", "c"))),
        ("image:exists", Filter("image", "exists", (), is_field=True)),
        ('"sourceId":eq:1', Filter("sourceId", "eq", ("1",))),
    ],
)
def test_cases(text, expected):
    assert parse_filter(text) == expected


@pytest.mark.parametrize(
    "text", ["", "t", "t>5", "t:ge:5", ":eq:1", '"":eq:1', "t:eq", "t:eq:", "t:between:1", "t:exists:1", "t:in:,1"]
)
def test_malformed_filter_is_refused(text):
    with pytest.raises(Invalid):
        parse_filter(text)
