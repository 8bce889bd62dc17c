"""How fast readings go in."""

from collections import defaultdict

from benchmarks import data, load
from benchmarks.plan import Plan
from benchmarks.report import table
from benchmarks.systems import Baseline, Sensorday, System

_PEERS = ["InfluxDB", "VictoriaMetrics"]


def single(plan: Plan) -> None:
    runs = _sustained(plan, "One reading a POST, 64 connections", ["json"], per_post=1, connections=64)
    table("The same: 99th percentile of latency", "ms", _pick(runs, "p99_ms"), _PEERS)


def batch(plan: Plan) -> None:
    _sustained(plan, "500 readings a POST from 100 devices, 8 connections", ["json", "lines"], 500, 8)


def backfill(plan: Plan) -> None:
    _sustained(plan, "500 readings a POST from one device, 8 connections", ["json", "lines"], 500, 8, devices=1)


def dynamodb(plan: Plan) -> None:
    if plan.has_dynalite:
        runs = defaultdict(list)
        for _ in range(plan.rounds):
            for system in (Sensorday(plan.new_table()), Baseline(plan.new_table())):
                runs[system.name].append(_run(plan, system, "json", 1, 64, plan.seconds))
        title = "One reading a POST on DynamoDB, 64 connections"
        table(title, "readings per CPU second of the service", _pick(runs, "per_cpu_second"), [Baseline.name])


def _sustained(
    plan: Plan, title: str, forms: list[str], per_post: int, connections: int, devices: int = data.DEVICES
) -> dict[str, list[load.Run]]:
    """Each system in turn takes one long load on one store, so that its sealing or compacting falls within that."""
    contenders = [(make(), form) for make in plan.embedded for form in forms if form not in plan.without]
    runs = {}
    for system, form in [*contenders, *((peer(), "lines") for peer in plan.peers)]:
        name = system.name + (", line protocol" if isinstance(system, Sensorday) and form == "lines" else "")
        runs[name] = [_run(plan, system, form, per_post, connections, plan.write_seconds, devices)]
    table(f"{title}, for {plan.write_seconds} s", "readings/s", _pick(runs, "per_second"), _PEERS)
    table("The same, by the service's CPU time", "readings/s", _pick(runs, "per_cpu_second"), _PEERS)
    sealed = {name: [run.sealed_percent] for name, [run] in runs.items() if run.sealed_percent is not None}
    table("The same: sealed when the load ended", "%", sealed, [])
    return runs


def _run(
    plan: Plan, system: System, form: str, per_post: int, connections: int, seconds: int, devices: int = data.DEVICES
) -> load.Run:
    with system.running():
        load.warm_up(system, form, per_post, connections, devices)
        run = load.post(system, form, per_post, connections, seconds, devices)
        plan.note_memory(system)
    if run.refused:
        print(f"{system.name} refused or dropped {run.refused} requests, which do not count.")
    return run


def _pick(runs: dict[str, list[load.Run]], field: str) -> dict[str, list[float]]:
    return {name: [getattr(run, field) for run in done] for name, done in runs.items()}
