"""Finding, moving and querying devices in a fleet of 5,000, on the embedded store."""

import json
import time
from collections import defaultdict
from urllib.parse import quote

from benchmarks import data
from benchmarks.plan import Plan
from benchmarks.report import table
from benchmarks.systems import Sensorday

FLEET = 5000
_SITES = 50
_SEARCHES = {
    "a search with 11 matches": "/v1/devices?q=DEV-499",
    "a search that all match: the dashboard's page of 50": "/v1/devices?q=dev&sort=name&limit=50&include=latest",
    "a search that all match: the default page of 300": "/v1/devices?q=dev",
    "50 by status, longest silent first": "/v1/devices?status=ok&sort=silence&limit=50",
    "every group's totals": "/v1/groups",
}


def fleet(plan: Plan) -> None:
    samples = defaultdict(list)
    with Sensorday().running() as system:

        def timed(name: str, path: str, body: object = None) -> None:
            started = time.perf_counter()
            system.request(path, None if body is None else json.dumps(body))
            samples[name].append(1000 * (time.perf_counter() - started))

        ids = [f"dev-{number}" for number in range(FLEET)]
        system.load([(one, int(time.time() * 1000), next(data.walk(place))) for place, one in enumerate(ids)])
        for site in range(_SITES):
            timed("moving 100 devices", "/v1/moves", {"deviceIds": ids[site::_SITES], "group": f"site-{site}"})
        for turn in range(3 * plan.rounds):
            system.request("/v1/devices/dev-0", json.dumps({"name": f"Pump {turn}"}), "PATCH")
            timed("the first search after a change", "/v1/devices?q=pump")
            for name, path in _SEARCHES.items():
                timed(name, path)
    table("A fleet of 5,000 in 50 groups", "ms", samples, [])


def last_values(plan: Plan) -> None:
    """What a Grafana panel of the whole fleet asks again and again."""
    path = "/query?q=" + quote("SELECT last(temperature) FROM /./ WHERE time > now() - 6h GROUP BY device")
    samples, walks = defaultdict(list), [data.walk(place) for place in range(FLEET)]
    newest: dict[str, float] = {}
    with Sensorday().running() as system:

        def post(places: range) -> None:
            readings = [(f"dev-{place}", int(time.time() * 1000), next(walks[place])) for place in places]
            system.load(readings)
            newest.update({device: float(values[0]) for device, _, values in readings})

        def ask(name: str) -> None:
            before = system.cpu_seconds()
            [result] = json.loads(system.request(path))["results"]
            samples[name].append(system.cpu_seconds() - before)
            if {one["tags"]["device"]: one["values"][0][1] for one in result["series"]} != newest:
                raise SystemExit("last() gave other values than were written last")

        for _ in range(5):
            post(range(FLEET))
        ask("the first time")
        for turn in range(plan.rounds):
            ask("repeated")
            post(range(turn % 6, FLEET, 6))
            ask("after a sixth of the devices have sent")
    table("The last value of each of 5,000 devices, on /query", "CPU s", samples, [])
