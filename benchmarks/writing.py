"""How fast readings go in."""

from collections import defaultdict

from benchmarks import data, load
from benchmarks.plan import Plan
from benchmarks.report import table
from benchmarks.systems import Baseline, Sensorday, System

_PEERS = ["InfluxDB", "VictoriaMetrics"]


def single(plan: Plan) -> None:
    contenders = [(Sensorday, "json"), *((peer, "lines") for peer in plan.peers)]
    runs = _rounds(plan, contenders, per_post=1, connections=64)
    table("One reading a POST, 64 connections", "readings/s", _pick(runs, "per_second"), _PEERS)
    table("The same, by the service's CPU time", "readings/s", _pick(runs, "per_cpu_second"), _PEERS)
    table("The same: 99th percentile of latency", "ms", _pick(runs, "p99_ms"), _PEERS)


def batch(plan: Plan) -> None:
    contenders = [(Sensorday, "json"), (Sensorday, "lines"), *((peer, "lines") for peer in plan.peers)]
    runs = _rounds(plan, contenders, per_post=500, connections=8)
    _batch_tables("500 readings a POST from 100 devices, 8 connections", runs)


def backfill(plan: Plan) -> None:
    contenders = [(Sensorday, "json"), (Sensorday, "lines"), *((peer, "lines") for peer in plan.peers)]
    runs = _rounds(plan, contenders, per_post=500, connections=8, devices=1)
    _batch_tables("500 readings a POST from one device, 8 connections", runs)


def _batch_tables(title: str, runs: dict[str, list[load.Run]]) -> None:
    table(title, "readings/s", _pick(runs, "per_second"), _PEERS)
    table("The same, by the service's CPU time", "readings/s", _pick(runs, "per_cpu_second"), _PEERS)


def dynamodb(plan: Plan) -> None:
    if plan.has_dynalite:
        contenders = [(lambda: Sensorday(plan.new_table()), "json"), (lambda: Baseline(plan.new_table()), "json")]
        runs = _rounds(plan, contenders, per_post=1, connections=64)
        title = "One reading a POST on DynamoDB, 64 connections"
        table(title, "readings per CPU second of the service", _pick(runs, "per_cpu_second"), [Baseline.name])


def _rounds(
    plan: Plan, contenders: list, per_post: int, connections: int, devices: int = data.DEVICES
) -> dict[str, list[load.Run]]:
    """The systems take turns, alone on the machine and each time on an empty store."""
    runs = defaultdict(list)
    for _ in range(plan.rounds):
        for make, form in contenders:
            system: System = make()
            name = system.name + (", line protocol" if isinstance(system, Sensorday) and form == "lines" else "")
            with system.running():
                load.warm_up(system, form, per_post, connections, devices)
                runs[name].append(load.post(system, form, per_post, connections, plan.seconds, devices))
                plan.note_memory(system)
            if runs[name][-1].refused:
                print(f"{name} refused or dropped {runs[name][-1].refused} requests, which do not count.")
    return runs


def _pick(runs: dict[str, list[load.Run]], field: str) -> dict[str, list[float]]:
    return {name: [getattr(run, field) for run in done] for name, done in runs.items()}
