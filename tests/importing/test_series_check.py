"""Several sensors in one table, under a title that the vocabulary lacks."""

import pytest

BY_TIME = [(minute, room) for minute in range(3) for room in ("hall", "cellar")]
BY_ROOM = sorted(BY_TIME, key=lambda row: row[1])


def table(rows):
    return "time,Raum,t\n" + "".join(f"2024-03-14 13:{minute:02},{room},{minute}\n" for minute, room in rows)


@pytest.mark.parametrize("rows", [BY_TIME, BY_TIME[::-1], BY_ROOM, BY_ROOM[::-1]])
def test_the_column_is_named_and_each_remedy_settles_it(read, rows):
    text = table(rows)
    assert '"Raum" changes' in read(text).questions["series"]
    for options in (
        {"metric_column": "Raum"},
        {"device_column": "Raum", "device": None},
        {"renames": {"Raum": "Raum"}},
    ):
        assert read(text, **options).questions == {}
    assert set(read(text, metric_column="Raum").survey.metrics) == {"hall.t", "cellar.t"}


def test_the_long_form_with_places(read):
    rows = "".join(f"2024-03-14 13:{at:02},{room},{what},1\n" for at, room in BY_TIME for what in ("pm25", "no2"))
    assert '"site" changes' in read(f"time,site,parameter,value\n{rows}").questions["series"]


@pytest.mark.parametrize(
    "rows",
    [
        [(minute, "ok" if minute % 2 else "low") for minute in range(9)],
        [(row // 10, "ok" if row % 7 else "low") for row in range(90)],
        [(row // 10, f"packet-{row}") for row in range(90)],
        [(0, "ok"), (1, "ok"), (1, "low"), (2, "low")],
        [(row * 37 % 60, "NESWABCDFGHIJKL"[row % 15]) for row in range(60)],
    ],
    ids=["a state", "a state of a fast logger", "an id of each row", "one time twice", "rows in no order"],
)
def test_other_text_is_a_value(read, rows):
    assert read(table(rows)).questions == {}
