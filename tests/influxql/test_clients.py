"""Grafana's requests, replayed from its source, and the real `influx` shell and Python client."""

import subprocess
from urllib.parse import urlsplit

import httpx
import pytest
from influxdb import DataFrameClient, InfluxDBClient

from tests.influxql.asking import write
from tests.support.processes import clean_environment
from tests.support.service import Server

T = 1_772_323_200  # 2026-03-01T00:00:00Z
RANGE = f"time >= {T}000ms and time <= {T + 59}999ms"


@pytest.fixture(scope="module")
def farm(new_backend):
    with Server(new_backend("embedded")) as server:
        lines = [
            f"air,host=pi-1,room=barn temp=20.5,hum=60i {T}",
            f"air,host=pi-1,room=barn temp=21.5,hum=62i {T + 10}",
            f"air,host=pi-2,room=shed temp=-3 {T + 45}",
            f'events,host=pi-1 text="door opened" {T + 20}',
        ]
        write(server, "\n".join(lines), db="telegraf")
        server.post("freezer-1", {"timestamp": T + 5, "temperature": -18.5})
        server.http.patch("/v1/devices/freezer-1", json={"group": "north"}).raise_for_status()
        yield server, server.new_token("read")


def one(name, columns, values, **tags):
    return {"name": name, **({"tags": tags} if tags else {}), "columns": columns, "values": values}


GRAFANA = {
    "SHOW measurements": [one("measurements", ["name"], [["air"], ["events"], ["readings"]])],
    'SHOW RETENTION POLICIES on "telegraf"': [
        {
            "columns": ["name", "duration", "shardGroupDuration", "replicaN", "default"],
            "values": [["autogen", "0s", "168h0m0s", 1, True]],
        }
    ],
    "SHOW MEASUREMENTS WITH MEASUREMENT =~ /(?i)AI/ LIMIT 100": [one("measurements", ["name"], [["air"]])],
    "SHOW MEASUREMENTS WHERE \"group\"::tag = 'north' LIMIT 100": [one("measurements", ["name"], [["readings"]])],
    'SHOW FIELD KEYS FROM "autogen"."air"': [
        one("air", ["fieldKey", "fieldType"], [["hum", "float"], ["temp", "float"]])
    ],
    'SHOW TAG KEYS FROM "air"': [one("air", ["tagKey"], [["device"], ["group"], ["host"], ["room"]])],
    'SHOW TAG VALUES FROM "air" WITH KEY = "room" WHERE "host"::tag =~ /^(pi-2|pi-9)$/': [
        one("air", ["key", "value"], [["room", "shed"]])
    ],
    'SHOW TAG VALUES FROM "air" WITH KEY = "host" WHERE "temp"::field > 99 AND "host"::tag = \'pi-2\'': [
        one("air", ["key", "value"], [["host", "pi-2"]])
    ],
    'SHOW TAG VALUES FROM "air" WITH KEY = "room" WHERE time > now() - 1s AND time > \'2026-03-03\'': None,
    f'SHOW TAG VALUES FROM "readings" WITH KEY = "device" WHERE {RANGE}': [
        one("readings", ["key", "value"], [["device", "freezer-1"]])
    ],
    f'SELECT mean("temp") FROM "air" WHERE ("host"::tag =~ /^(pi\\-1|pi\\-2)$/) AND {RANGE} '
    'GROUP BY time(20s), "room"::tag fill(null) ORDER BY time ASC': [
        one(
            "air", ["time", "mean"], [[T * 1000, 21], [T * 1000 + 20_000, None], [T * 1000 + 40_000, None]], room="barn"
        ),
        one(
            "air", ["time", "mean"], [[T * 1000, None], [T * 1000 + 20_000, None], [T * 1000 + 40_000, -3]], room="shed"
        ),
    ],
    f'SELECT last("temperature") *1.8+32 AS "°F" FROM "readings" WHERE ("device"::tag = \'freezer-1\') AND {RANGE} '
    "GROUP BY time(500ms) fill(none) limit 5 slimit 1 tz('Europe/Berlin')": [
        one("readings", ["time", "°F"], [[T * 1000 + 5000, -18.5 * 1.8 + 32]])
    ],
    f'SELECT "text" FROM "events" WHERE {RANGE}': [
        one("events", ["time", "text"], [[T * 1000 + 20_000, "door opened"]])
    ],
}


@pytest.mark.parametrize("method", ["GET", "POST"])
@pytest.mark.parametrize("statement", GRAFANA, ids=lambda text: text[:50])
def test_grafanas_requests(farm, method, statement):
    server, token = farm
    parameters = {"db": "telegraf", "epoch": "ms"} | ({"q": statement} if method == "GET" else {})
    form = {"q": statement} if method == "POST" else None
    response = httpx.request(
        method, server.url + "/query", params=parameters, data=form, auth=("grafana", token), timeout=60
    )
    expected = {"series": GRAFANA[statement]} if GRAFANA[statement] else {}
    assert response.json() == {"results": [{"statement_id": 0, **expected}]}


def test_grafanas_health_check_fails_on_a_wrong_token_or_one_that_writes(farm):
    server, _ = farm
    for token, status in (("wrong", 401), (server.new_token("write"), 400)):
        response = httpx.get(server.url + "/query?db=telegraf&q=SHOW+measurements", auth=("grafana", token), timeout=60)
        assert (response.status_code, list(response.json())) == (status, ["error"])


def test_the_python_client_reads(farm):
    server, token = farm
    address = ("127.0.0.1", urlsplit(server.url).port, "reader", token, "telegraf")
    client = InfluxDBClient(*address)
    assert client.get_list_database() == [{"name": "sensorday"}, {"name": "telegraf"}]
    assert client.get_list_measurements() == [{"name": "air"}, {"name": "events"}, {"name": "readings"}]
    found = client.query("SELECT temp, hum FROM air WHERE host = $host", bind_params={"host": "pi-1"})
    assert list(found.get_points()) == [
        {"time": "2026-03-01T00:00:00Z", "temp": 20.5, "hum": 60},
        {"time": "2026-03-01T00:00:10Z", "temp": 21.5, "hum": 62},
    ]
    injected = client.query("SELECT temp FROM air WHERE host = $host", bind_params={"host": "x' OR host != 'x"})
    assert not list(injected.get_points())
    frame = DataFrameClient(*address).query("SELECT temperature FROM readings")["readings"]
    assert (frame.index[0].isoformat(), frame["temperature"].tolist()) == ("2026-03-01T00:00:05+00:00", [-18.5])


def test_a_long_series_comes_in_chunks(farm):
    server, token = farm
    client = InfluxDBClient("127.0.0.1", urlsplit(server.url).port, "reader", token, "telegraf")
    statement = f"SELECT count(temp) FROM air WHERE {RANGE} GROUP BY time(250ms)"
    chunks = client.query(statement, chunked=True, chunk_size=100)
    counts = [[point["count"] for point in chunk.get_points()] for chunk in chunks]
    assert ([len(chunk) for chunk in counts], [sum(chunk) for chunk in counts]) == ([100, 100, 40], [2, 1, 0])


def test_the_influx_shell_reads(program, farm, tmp_path):
    server, token = farm
    command = [
        program("influx"),
        "-host",
        "127.0.0.1",
        "-port",
        str(urlsplit(server.url).port),
        "-database",
        "telegraf",
    ]
    command += ["-username", "reader", "-password", token, "-format", "csv", "-precision", "rfc3339", "-execute"]

    def run(statement):
        environment = clean_environment(HOME=tmp_path)
        return subprocess.run([*command, statement], env=environment, capture_output=True, text=True, timeout=120)

    assert run("SELECT max(temp) FROM air GROUP BY room").stdout.split() == [
        "name,tags,time,max",
        "air,room=barn,2026-03-01T00:00:10Z,21.5",
        "name,tags,time,max",
        "air,room=shed,2026-03-01T00:00:45Z,-3",
    ]
    refused = run("DROP MEASUREMENT air")
    assert refused.returncode == 1 and "is not supported" in refused.stdout + refused.stderr
