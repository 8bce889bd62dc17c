"""Seeded lines and statements that InfluxDB and Sensorday must answer alike."""

import random

START = 1_774_569_600  # 2026-03-27, two days before Europe's clocks go forward.
DAYS = 3
HOSTS = {"pi-1": "north", "pi-2": "north", "pi-3": "south", "Pi 4": None}
NUMBERS = ("temp", "hum", "energy")


def lines(seed):
    """`air` has gaps, missing fields, text and a meter that resets; no two of its series share an instant.

    In `disk`, all series share their instants. `door` has points that are sent twice, and in parts.
    """
    rng = random.Random(seed)
    for place, (host, site) in enumerate(HOSTS.items()):
        tags = "host=" + host.replace(" ", r"\ ") + (f",site={site}" if site else "")
        second, energy = START + place, 0
        while second < START + DAYS * 86_400:
            energy = 0 if rng.random() < 0.02 else energy + rng.randrange(500)
            fields = [f"temp={rng.randrange(-20_000, 30_000) / 1000}", f"energy={energy}"]
            fields += [f"hum={rng.randrange(1000) / 8}"] * (place != 2 and rng.random() < 0.7)
            fields += [f'state="{rng.choice(["on", "off", "it is idle"])}"'] * (place < 2 and rng.random() < 0.3)
            fields += [f"ok={rng.choice('tf')}"] * (rng.random() < 0.5)
            yield f"air,{tags} {','.join(fields)} {second}"
            second += 60 * rng.choice([5, 10, 10, 15, 20, 20, 30, 240])
    for second in range(START, START + DAYS * 86_400, 7200):
        for host in ("pi-1", "pi-2"):
            for path in ("/", "/boot"):
                yield f"disk,host={host},path={path} used={rng.randrange(10**12)}i,value={rng.random()} {second}"
    for second in range(START + 30, START + 86_400, 3600):
        for fields in (f"open={rng.randrange(9)}", f"rssi={rng.randrange(99)}", f"open={rng.randrange(10, 19)}"):
            yield f"door,host=pi-3 {fields} {second}"


def _range(rng):
    start = START + rng.choice([0, 0, 1234, 3600, 86_400, 150_000])
    end = start + rng.choice([3600, 20_000, 86_400, 200_000])
    return rng.choice(
        [
            f"time >= {start}000ms and time <= {end}000ms",
            f"time > {start}s AND time < {end}s",
            f"time >= '2026-03-28T00:00:00Z' AND time < '2026-03-28T00:00:00Z' + {rng.choice(['6h', '1d12h'])}",
            "time >= '2026-03-28' AND '2026-03-29 18:30:00' > time",
            f"time >= {start}000000000 AND time < {end}s AND time < now() - 5m",
        ]
    )


def _tag_test(rng):
    return rng.choice(
        [
            "host = 'pi-1'",
            "\"host\"::tag = 'Pi 4'",
            "host != 'pi-2'",
            "site <> 'north'",
            "site = ''",
            "host =~ /^(pi-1|pi-3)$/",
            r"host =~ /(?i)^pi[\s-][24]/",
            "site !~ /or/",
            "(host = 'pi-1' OR site = 'south')",
            "site =~ /.*/ AND host != 'pi-3'",
            "host = 'nobody'",
        ]
    )


def _field_test(rng):
    return rng.choice(
        [
            "temp > 5",
            '"hum"::field <= 60.5',
            "temp * 2 < hum",
            "state = 'on'",
            "state =~ /o/",
            "ok = true",
            "energy != 0",
            "(temp < 0 OR host = 'pi-2')",
            "state != 'off'",
        ]
    )


def _where(rng, *, timed):
    tests = [_tag_test(rng)] * (rng.random() < 0.5) + [_field_test(rng)] * (rng.random() < 0.2)
    tests += [_range(rng)] * (timed or rng.random() < 0.7)
    return " WHERE " + " AND ".join(tests) if tests else ""


def _aggregate(rng):
    field = rng.choice(NUMBERS)
    name = rng.choice(["count", "sum", "mean", "mean", "min", "max", "first", "last", "spread", "median", "stddev"])
    return f"percentile({field}, {rng.choice([50, 95, 99.9])})" if rng.random() < 0.08 else f'{name}("{field}")'


def _transform(rng, inner):
    return rng.choice(
        [
            *(f"{name}({inner})" for name in ("derivative", "difference", "non_negative_difference", "cumulative_sum")),
            f"derivative({inner}, 10s)",
            f"non_negative_derivative({inner}, 1h)",
            f"moving_average({inner}, 3)",
        ]
    )


def _column(rng, make):
    shape = rng.choice(["{}"] * 6 + ["{} * 1.8 + 32", "{} / 1000", "-{}", "100 - {}", "({} + {}) / 2", "ceil({} / 7)"])
    return shape.format(make(), make()) + rng.choice(["", "", "", ' AS "a b"', " as x"])


def _columns(rng, make):
    return ", ".join(_column(rng, make) for _ in range(rng.choice([1, 1, 2, 3])))


def _ending(rng, *, limits=True):
    ending = rng.choice(["", "", "", " ORDER BY time DESC", " order by time asc"])
    ending += rng.choice(["", "", " LIMIT 1", " limit 7", " LIMIT 5 OFFSET 2"]) if limits else ""
    return ending + rng.choice(["", "", "", " tz('Europe/Berlin')", " tz('Asia/Kolkata')"])


def _tags(rng, before):
    return rng.choice(["", "", before + '"host"::tag', before + "site", before + "site, host"])


def _windows(rng):
    interval = rng.choice(["10m", "30m", "1h", "1h", "6h", "1d", "1w", "1h, 15m", "1d, -3h", "900s", "2h"])
    return f" GROUP BY time({interval}){_tags(rng, ', ')}"


def _fill(rng):
    return rng.choice(["", " fill(null)", " fill(none)", " fill(0)", " FILL(-1)", " fill(previous)", " fill(linear)"])


def _plain(rng):
    columns = _columns(rng, lambda: rng.choice(NUMBERS)) + rng.choice(["", "", ", host", ", state, ok", ", nothing"])
    columns = rng.choice([columns, columns, columns, "*::field", "/^(temp|hum)$/", 'time, "state"'])
    return f"SELECT {columns} FROM air{_where(rng, timed=False)}{_tags(rng, ' GROUP BY ')}{_ending(rng)}"


def _totals(rng):
    special = [
        "count(*)",
        "mean(*)",
        "last(*)",
        "max(/m/) AS top",
        "last(state), count(ok)",
        "last(temp), last(state) AS s",
        "last(ok)",
        "max(temp), host, hum",
    ]
    special += ["first(hum), site", "count(distinct(state))", "top(temp, 3)", "bottom(temp, 2), host"]
    columns = rng.choice(special) if rng.random() < 0.3 else _columns(rng, lambda: _aggregate(rng))
    return f"SELECT {columns} FROM air{_where(rng, timed=False)}{_tags(rng, ' GROUP BY ')}"


def _panel(rng):
    fill = _fill(rng)
    many = _columns(rng, lambda: _aggregate(rng))
    # With fill(none), InfluxDB applies LIMIT to each function apart.
    ending = _ending(rng, limits="none" not in fill)
    return f'SELECT {many} FROM "autogen"."air"{_where(rng, timed=True)}{_windows(rng)}{fill}{ending}'


def _meter(rng):
    if rng.random() < 0.3:
        column = _column(rng, lambda: _transform(rng, rng.choice(NUMBERS)))
        return (
            f"SELECT {column} FROM air{_where(rng, timed=False)}{_tags(rng, ' GROUP BY ')}{_ending(rng, limits=False)}"
        )
    inner = f"{rng.choice(['mean', 'max', 'last', 'sum'])}({rng.choice(NUMBERS)})"
    column = _transform(rng, inner) + rng.choice(["", " * 60", " AS rate"])
    return f"SELECT {column} FROM air{_where(rng, timed=True)}{_windows(rng)}{_fill(rng)}{_ending(rng)}"


def _others(rng):
    span, function = _range(rng), rng.choice(["first", "last", "sum", "max", "count"])
    return rng.choice(
        [
            f"SELECT {function}(used), mean(value) FROM disk WHERE {span} GROUP BY time(6h), path fill(none)",
            f"SELECT {function}(used) FROM disk WHERE {span} GROUP BY time(77m)",
            f"SELECT used, value FROM disk WHERE {span} GROUP BY host, path SLIMIT 2 SOFFSET {rng.randrange(3)}",
            f"SELECT {function}(open), count(rssi) FROM door WHERE {span} GROUP BY time(3h)",
            f"SELECT open, rssi FROM door WHERE {span}; SELECT {function}(temp) FROM air WHERE {span}",
            f"SELECT count(*) FROM /^d/ WHERE {span} GROUP BY host",
            f"SELECT {function}(temp), {function}(used) FROM air, disk WHERE {span} GROUP BY host, path",
            f"SELECT integral(temp, 1h) FROM air WHERE host = 'pi-1' AND {span} GROUP BY time(6h)",
            f"SELECT integral(energy) FROM air WHERE host = 'pi-2' AND {span}",
            f"SELECT moving_average(derivative(max(energy), 1h), 3) FROM air WHERE {span} GROUP BY time(1h), host",
            f"SELECT max(temp), hum, host FROM air WHERE {span} GROUP BY time(20m) fill({rng.choice([0, 'previous'])})",
            f"SELECT last(state), last(ok) FROM air WHERE {span} GROUP BY time(20m) fill(0)",
            f"SELECT elapsed(temp, 1m) FROM air WHERE {span} GROUP BY host",
            f"SELECT distinct(state) FROM air WHERE host = 'pi-2' AND {span}",
            f"SELECT round(temp), abs(temp), floor(hum), pow(temp, 2), energy % 7, temp / 0 FROM air WHERE {span}",
            f"SELECT last(state) FROM air WHERE {span} GROUP BY time(2h) fill(previous)",
            f"SELECT mean(temp) FROM air WHERE time < {START + 40_000}s GROUP BY time(1h), host",
            f"SELECT temp FROM air WHERE host = 'pi-1' OR host = 'pi-2' AND {span}",
        ]
    )


def _nested(rng):
    span, function = _range(rng), rng.choice(["sum", "max", "mean", "count"])
    return rng.choice(
        [
            f"SELECT {function}(x) FROM (SELECT mean(temp) AS x FROM air GROUP BY time(1h), host) "
            f"WHERE {span} GROUP BY time(6h)",
            f"SELECT {function}(last) FROM (SELECT last(energy) FROM air WHERE {span} GROUP BY host)",
            f"SELECT {function}(d) FROM (SELECT non_negative_difference(energy) AS d FROM air GROUP BY host) "
            f"WHERE {span} GROUP BY time(1d), host",
            f"SELECT difference(sum(last)) FROM (SELECT last(energy) FROM air GROUP BY time(1h), host) WHERE {span} "
            "GROUP BY time(1h)",
            f"SELECT DISTINCT host FROM (SELECT temp, host FROM air WHERE {span})",
            f"SELECT f FROM (SELECT temp * 1.8 + 32 AS f FROM air WHERE {span}) WHERE f > 50",
            f"SELECT {function}(max) FROM (SELECT max(used) FROM disk GROUP BY path) "
            f"WHERE {span} GROUP BY time(4h), host",
        ]
    )


def _show(rng):
    where = rng.choice(["", f" WHERE {_tag_test(rng)}"])
    source = rng.choice([" FROM air", ' FROM "autogen"."disk"', " FROM /^[ad]/", ""])
    if source == " FROM air" and where:
        where += " AND \"state\"::field = 'on' AND hum != 5"
    limit = rng.choice(["", " LIMIT 100", " LIMIT 1"])
    return rng.choice(
        [
            f"SHOW MEASUREMENTS{rng.choice(['', ' WITH MEASUREMENT =~ /(?i)D/', ' WITH MEASUREMENT = air'])}{limit}",
            "SHOW measurements WHERE site = 'south'",
            f"SHOW FIELD KEYS FROM {rng.choice(['air', 'door', 'nothing'])}",
            f'SHOW TAG VALUES{source} WITH KEY = "host"{where}{limit}',
            f"SHOW TAG VALUES{source} WITH KEY IN (site, path){where}",
            f"show tag values{source} with key =~ /^[sp]/",
            'SHOW RETENTION POLICIES on "farm"',
        ]
    )


def statements(seed, count):
    rng = random.Random(seed)
    makers = [
        _plain,
        _plain,
        _totals,
        _totals,
        _panel,
        _panel,
        _panel,
        _meter,
        _meter,
        _others,
        _others,
        _nested,
        _show,
    ]
    found = {}
    while len(found) < count:
        found[rng.choice(makers)(rng)] = rng.choice(["ms", "ns", "s", None])
    return list(found.items())
