import base64

from tests.support.contract import at, column, picture

DAY = {"date": "2024-03-01"}


def test_each_operator_picks_its_readings_across_scales_and_types(server, device):
    rows = [
        {"t": 20, "s": "ok", "door": True},
        {"t": 20.1, "s": "low, battery", "door": False},
        {"t": -18.15, "s": "okay", "a:b c": 1},
        {"t": "error", "image": 3},
        {"h": 40},
    ]
    batch = [at(f"10:00:0{place}", n=place, **values) for place, values in enumerate(rows)]
    batch[1]["dataId"], batch[4]["image"] = "000123", base64.b64encode(picture()).decode()
    server.post(device, batch)
    cases = {
        "t:eq:20.0": [0],
        "t:eq: 20": [0],
        "t:eq:error": [3],
        "t:ne:20": [1, 2, 3],
        "t:lt:20": [2],
        "t:lte:20": [0, 2],
        "t:gt:20.05": [1],
        "t:gte:-18.15": [0, 1, 2],
        "t:between:20,20.1": [0, 1],
        "t:between:20.1,-18.15": [0, 1, 2],
        't:gt:"20 "': [1],
        "t:gt:d": [3],
        "t:outside:20,-18.15": [1],
        "t:outside:-18.15,20": [1],
        "t:in:20.10,-18.15,error": [1, 2, 3],
        "t:exists": [0, 1, 2, 3],
        "t:missing": [4],
        "s:begins:ok": [0, 2],
        "s:contains:w, b": [1],
        's:in:"low, battery",ok': [0, 1],
        "door:eq:true": [0],
        "door:ne:true": [1],
        '"a:b c":eq:1': [2],
        "sourceId:eq:000123": [1],
        "sourceId:missing": [0, 2, 3, 4],
        "image:exists": [4],
        '"image":exists': [3],
        "unknown:ne:1": [],
        "unknown:missing": [0, 1, 2, 3, 4],
        ("t:gte:20", "s:begins:ok"): [0],
    }
    assert {where: column(server.readings(device, where=where, **DAY), "n") for where in cases} == cases


def test_a_mistyped_number_is_refused_also_where_the_metric_has_held_text(server, device):
    server.post(device, [at("10:00:00", t=9), at("11:00:00", t="ERR")])
    for where in ("t:gt:8,5", "t:lt:8 °C", "t:gte:\N{MINUS SIGN}18", "t:between:1,x"):
        assert "give a number such as 21.5" in server.get(device, "readings", 400, where=where, **DAY)["detail"]


def test_filter_may_test_a_metric_that_is_not_returned(server, device):
    server.post(device, [at("10:00:00", t=1, h=10), at("11:00:00", t=2, h=20)])
    page = server.get(device, "readings", metric="h", where=["t:gt:1", "T:missing"], **DAY)
    assert [reading["values"] for reading in page["readings"]] == [{"h": 20}]
    assert ['"T"' in warning for warning in page["warnings"]] == [True]


def test_filter_too_large_for_dynamodb_is_a_400_on_every_store(server, device):
    server.post(device, at("10:00:00", t=1))
    assert len(server.readings(device, where="t:in:" + ",".join(map(str, range(150))), **DAY)) == 1
    where = "t:in:" + ",".join(map(str, range(1500)))
    assert "too large" in server.get(device, "readings", 400, where=where, **DAY)["detail"]
