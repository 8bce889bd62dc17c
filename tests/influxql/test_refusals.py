"""What /query does not support, or what is past its limits, gets an error that names it."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sensorday.core.errors import TooLarge
from sensorday.query.influxql.language import budget
from sensorday.query.influxql.language.patterns import Pattern
from tests.influxql.asking import error, results, rows, write

T = 1_750_000_000


@pytest.fixture(scope="module")
def reader(server_on):
    server = server_on("embedded")
    write(
        server,
        f'refused,host=refused-1,long={"a" * 150}! t=1,s="{"a" * 50_000}!" {T}\nrefused,host=refused-1 t=2 {T + 9}',
    )
    with server.client(server.new_token("read", "refused-1")) as client:
        yield client


@pytest.mark.parametrize(
    ("statement", "named"),
    [
        ("DROP MEASUREMENT refused", "DROP MEASUREMENT"),
        ("delete from refused", "DELETE FROM"),
        ("CREATE DATABASE x", "CREATE DATABASE"),
        ("SHOW CONTINUOUS QUERIES", "SHOW CONTINUOUS QUERIES"),
        ("SHOW SERIES CARDINALITY", "CARDINALITY"),
        ("SHOW TAG KEY CARDINALITY", "CARDINALITY"),
        ("SHOW TAG VALUES", "WITH KEY"),
        ("SHOW FIELD KEYS WHERE host = 'a'", "WHERE"),
        ("SELECT t INTO other FROM refused", "INTO"),
        ("SELECT holt_winters(mean(t), 2, 0) FROM refused GROUP BY time(1h)", "holt_winters"),
        ("SELECT sample(t, 1) FROM refused", "sample"),
        ("SELECT top(t, host, 1) FROM refused", "tags as its arguments"),
        ("SELECT t & 1 FROM refused", "bitwise"),
        ("SELECT t::integer FROM refused", "::integer"),
        ("SELECT mean(t), t FROM refused", "mixing"),
        ("SELECT mean(s) FROM refused", '"s" is text'),
        ("SELECT s * 2 FROM refused", '"s" is text'),
        ("SELECT mean(t * 2) FROM refused", "takes a field"),
        ("SELECT mean() FROM refused", "takes a field"),
        ("SELECT mean(*) * 2 FROM refused", "arithmetic on *"),
        ("SELECT max(mean(t)) FROM refused GROUP BY time(1h)", "subquery"),
        ("SELECT derivative(mean(t)) FROM refused", "GROUP BY time()"),
        ("SELECT derivative(t) FROM refused GROUP BY time(1h)", "derivative(mean(x))"),
        ("SELECT t FROM refused GROUP BY time(1h)", "needs a function"),
        ("SELECT mean(t) FROM refused GROUP BY time(0s)", "above 0"),
        ("SELECT t FROM refused ORDER BY t", "ORDER BY"),
        ("SELECT t FROM refused WHERE time < 5s OR time > 9s", "OR with a time range"),
        ("SELECT t FROM refused WHERE time != 5s", "time !="),
        ("SELECT t FROM refused WHERE time > 'yesterday'", "is not a time"),
        ("SELECT t FROM refused WHERE t > '0'", "without quotes"),
        ("SELECT t FROM refused WHERE mean(t) > 1", "mean()"),
        ("SELECT t FROM refused WHERE $timeFilter", "$timeFilter"),
        ("SELECT t FROM refused tz('Mars/Base')", "Mars/Base"),
        (r"SELECT t FROM refused WHERE host =~ /(a)\1/", "regular expression"),
        ("SELECT t FROM refused HAVING t > 1", '"HAVING t > 1" at line 1, char 23'),
        ("SELECT t FROM", "ends too early"),
        ("", 'missing required parameter "q"'),
        # Past the limits.
        ("SELECT mean(t) FROM refused WHERE time > now() - 30d GROUP BY time(1ms)", "2,000,000 values"),
        ("SELECT mean(t) FROM refused GROUP BY time(1s)", "2,000,000 values"),
        ("SELECT t FROM refused WHERE host =~ /((a{1000}){1000}){1000}/", "regular expression"),
        ("SELECT t FROM refused WHERE s =~ /^(a|aa)*$/", "took over 1 second"),
        ("SELECT t FROM refused WHERE s =~ /a(?R)/", "not supported"),
        ("SELECT t FROM refused WHERE s =~ /" + "(" * 90 + "a" + ")+" * 90 + "/", "too large"),
        ("SELECT t FROM refused WHERE s =~ /" + r"\pL" * 80_000 + "/", "200 groups"),
        ("SELECT t FROM refused WHERE s =~ /" + "a?" * 60_000 + "/", "200 groups"),
        ("SELECT t FROM refused WHERE s =~ /" + "a{0,1000}" * 60 + "/", "too large"),
        ("SELECT " + "t + " * 100 + "t FROM refused", "50 operations deep"),
        ("SELECT " + "(" * 20_000 + "t FROM refused", "10,000 words"),
        ("SELECT t FROM " + "(SELECT t FROM " * 60 + "refused" + ")" * 60, "50 deep"),
        ("SHOW MEASUREMENTS;" * 101, "100 statements"),
        ("SELECT t FROM refused WHERE host = '" + "a" * 2**18 + "'", "256 KiB"),
    ],
    ids=lambda text: text[:60],
)
def test_the_error_names_the_cause(reader, statement, named):
    assert named in error(reader, statement)


@pytest.mark.parametrize(
    ("source", "matching", "other"),
    [
        (r"^\w\d[\w-]$", "a1_", "é1_"),
        (r"(?i)^kühl\pL+\z", "KÜHLRÄUME", "kühl1"),
        ("a" * 20_000 + "+b", "a" * 20_001 + "b", "b" + "a" * 100),
        (r"t{e}", "t{e}", "x"),
        (r"^\Qa.(\E[[:digit:]]{2,}[\x{b0}]", "a.(12°", "ab(12°"),
        (r"^(?P<kind>[^]a]|b)(?i:c)$", "bC", "]c"),
    ],
    ids=lambda text: text[:20],
)
def test_patterns_have_influxdbs_syntax(source, matching, other):
    pattern = Pattern(source, budget.Budget())
    assert (pattern.matches(matching), pattern.matches(other)) == (True, False)


def test_a_pattern_that_would_backtrack_for_years_is_answered(reader):
    assert rows(reader, "SELECT t FROM refused WHERE long =~ /^(a+)+$/") == []
    assert rows(reader, "SELECT t FROM refused WHERE s =~ /^(a|aa)*!$/") == [[T, 1]]


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_a_comment_ends_with_its_line(reader, line_end):
    assert rows(reader, f"SELECT t FROM refused -- the newest{line_end}ORDER BY time DESC LIMIT 1") == [[T + 9, 2]]


def test_a_variable_with_every_device_of_a_large_fleet_fits(reader):
    devices = "|".join(f"refused-{number}|70b3d57ed{number * 7919:07x}" for number in range(2500))
    assert rows(reader, f"SELECT count(t) FROM refused WHERE host =~ /^({devices})$/") == [[0, 2]]


def test_patterns_share_one_allowance_of_time(monkeypatch):
    pattern = Pattern("a", budget.Budget())
    monkeypatch.setattr(budget, "MAX_PATTERN_SECONDS", -1)
    with pytest.raises(TooLarge, match="regular expressions took"):
        pattern.matches("b")


def test_statements_before_a_failure_are_answered_and_those_after_it_are_not(reader):
    first, second, third = results(reader, "SELECT last(t) FROM refused; DROP SERIES FROM refused; SHOW MEASUREMENTS")
    assert first["series"][0]["values"] == [[T + 9, 2]]
    assert "DROP SERIES" in second["error"]
    assert third == {"statement_id": 2, "error": "not executed"}


@pytest.mark.parametrize(("name", "value"), [("epoch", "days"), ("params", "[1]"), ("chunk_size", "-1")])
def test_a_bad_parameter_is_named(reader, name, value):
    assert name in results(reader, "SHOW MEASUREMENTS", 400, chunked="true", **{name: value})


_ATOMS = ["t", "s", "host", "time", "*", "/t/", "0", "2", "-1.5", "9" * 39, "1h", "0s", "9999w", "'a'", "true", "now()"]
_FUNCTIONS = "mean count last min top percentile distinct derivative moving_average elapsed integral abs pow mode time"
_EXPRESSIONS = st.recursive(
    st.sampled_from(_ATOMS + ["t"] * 8),
    lambda inner: (
        st.builds("{}({})".format, st.sampled_from(_FUNCTIONS.split()), st.lists(inner, max_size=2).map(",".join))
        | st.builds("({} {} {})".format, inner, st.sampled_from(["+", "*", "/", "=", "<", "=~", "AND", "OR"]), inner)
    ),
    max_leaves=4,
)


@pytest.mark.slow
@settings(max_examples=400)
@given(
    st.lists(_EXPRESSIONS, min_size=1, max_size=2).map(",".join),
    st.sampled_from(["refused", "(SELECT * FROM refused)", "(SELECT last(*) FROM refused GROUP BY *)"]),
    st.just("") | _EXPRESSIONS.map("WHERE {}".format),
    st.sampled_from(["", "GROUP BY time(52w)"]) | _EXPRESSIONS.map("GROUP BY {}".format),
    st.sampled_from(["", "fill(0)", "fill(linear)", "fill(previous) ORDER BY time DESC", "LIMIT " + "9" * 30]),
)
def test_any_statement_gets_an_answer_or_an_error(reader, fields, source, where, group_by, ending):
    response = reader.get("/query", params={"q": f"SELECT {fields} FROM {source} {where} {group_by} {ending}"})
    assert (response.status_code, *response.json()) in ((200, "results"), (400, "error"))
