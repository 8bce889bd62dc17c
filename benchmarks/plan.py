"""What one run of the benchmark has to work with."""

import shutil
from collections import defaultdict
from contextlib import ExitStack
from functools import cached_property, partial
from pathlib import Path

from benchmarks.peers import InfluxDB, VictoriaMetrics
from benchmarks.systems import EarlierRelease, Sensorday, System, scratch
from tests.support.stand_ins import Backend, find_program, run_dynalite, run_moto


class Plan(ExitStack):
    def __init__(self, rounds: int, seconds: int, soak_seconds: int, earlier: Path | None = None) -> None:
        super().__init__()
        self.rounds = rounds
        self.seconds = seconds
        self.soak_seconds = soak_seconds
        self.embedded = [Sensorday, *([partial(EarlierRelease, earlier)] if earlier else [])]
        self.peak_megabytes: dict[str, list[float]] = defaultdict(list)
        self.peers = [peer for peer in (InfluxDB, VictoriaMetrics) if shutil.which(peer.program)]
        self.has_dynalite = bool(find_program("dynalite"))

    @property
    def missing(self) -> list[str]:
        peers = [peer.name for peer in (InfluxDB, VictoriaMetrics) if peer not in self.peers]
        return peers + ["dynalite"] * (not self.has_dynalite)

    def new_table(self) -> Backend:
        return Backend.on_aws("dynalite", scratch(), *self._stand_ins)

    def note_memory(self, system: System) -> None:
        self.peak_megabytes[system.name].append(system.megabytes("VmHWM"))

    @cached_property
    def _stand_ins(self) -> tuple[str, str]:
        return self.enter_context(run_dynalite(scratch())), self.enter_context(run_moto())
