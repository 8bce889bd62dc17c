"""What one run of the benchmark has to work with."""

import shutil
from argparse import Namespace
from collections import defaultdict
from contextlib import ExitStack
from functools import cached_property, partial

from benchmarks.peers import InfluxDB, VictoriaMetrics
from benchmarks.systems import EarlierRelease, Sensorday, System, scratch
from tests.support.stand_ins import Backend, find_program, run_dynalite, run_moto


class Plan(ExitStack):
    def __init__(self, options: Namespace) -> None:
        super().__init__()
        self.rounds: int = options.rounds
        self.seconds: int = options.seconds
        self.write_seconds: int = options.write_seconds
        self.soak_seconds: int = options.soak_seconds
        self.without: list[str] = options.without
        self.embedded = [Sensorday, *([partial(EarlierRelease, options.earlier)] if options.earlier else [])]
        self.peak_megabytes: dict[str, list[float]] = defaultdict(list)
        self._wanted = [peer for peer in (InfluxDB, VictoriaMetrics) if peer.name.lower() not in self.without]
        self.peers = [peer for peer in self._wanted if shutil.which(peer.program)]
        self.has_dynalite = bool(find_program("dynalite"))

    @property
    def missing(self) -> list[str]:
        peers = [peer.name for peer in self._wanted if peer not in self.peers]
        return peers + ["dynalite"] * (not self.has_dynalite)

    def new_table(self) -> Backend:
        return Backend.on_aws("dynalite", scratch(), *self._stand_ins)

    def note_memory(self, system: System) -> None:
        self.peak_megabytes[system.name].append(system.megabytes("VmHWM"))

    @cached_property
    def _stand_ins(self) -> tuple[str, str]:
        return self.enter_context(run_dynalite(scratch())), self.enter_context(run_moto())
