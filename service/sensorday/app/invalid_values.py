"""Gives a problem to a device whose probe keeps sending values outside its valid range."""

from sensorday.app.ingest import Stored
from sensorday.domain.corrections import ValidUnits, valid_units_of_kind
from sensorday.domain.devices import BOOLEAN, Metric
from sensorday.domain.errors import shown
from sensorday.domain.numbers import Scaled
from sensorday.storage.records.catalog import Profile
from sensorday.storage.records.problems import Problems

# An invalid value adds this much to its metric's score, and a valid one takes 1 off. So three close together make
# a problem, as does one in ten for long enough, and a rare glitch does not.
_INVALID_WEIGHT = 10
_PROBLEM_SCORE = 25

_Checks = dict[str, list[tuple[str, int, ValidUnits]]]
"""By metric: each of its attributes, with its scale and what is valid there."""


class InvalidValues:
    def __init__(self, problems: Problems) -> None:
        self._problems = problems
        self._checks: dict[str, tuple[dict[str, Metric], _Checks]] = {}
        """By device, with the metrics that they were made from."""
        self._scores: dict[tuple[str, str], int] = {}

    def note_stored(self, stored: Stored) -> None:
        for write in stored.writes if stored.is_live else ():
            device_id = write.profile.device.device_id
            known = self._checks.get(device_id)
            if known is None or known[0] is not write.profile.metrics:
                known = self._checks[device_id] = write.profile.metrics, _checks(write.profile)
            for name, checks in known[1].items():
                count, invalid = 0, []
                for batch in write.batches.values():
                    for attribute, scale, valid in checks:
                        values = batch.values_of(attribute) if attribute in batch.attributes else []
                        count += len(values)
                        if values and not _are_valid(values, valid):
                            invalid += [Scaled(int(units), scale) for units in values if not valid.holds(units)]
                self._score(device_id, name, count - len(invalid), invalid)

    def _score(self, device_id: str, name: str, valid_count: int, invalid: list[Scaled]) -> None:
        score = self._scores.pop((device_id, name), 0) + _INVALID_WEIGHT * len(invalid) - valid_count
        if score > 0:
            self._scores[device_id, name] = min(score, 2 * _PROBLEM_SCORE)
        if invalid and score >= _PROBLEM_SCORE:
            reason = (
                f"{shown(name)} keeps sending values that are not valid, such as {invalid[-1]}, which count in no "
                "chart or alert; check the probe and its wiring, or change the metric's valid range"
            )
            self._problems.note(device_id, "warning", reason, len(invalid))


def _are_valid(values: list[int], valid: ValidUnits) -> bool:
    return valid.low <= min(values) and max(values) <= valid.high and valid.excepted.isdisjoint(values)


def _checks(profile: Profile) -> _Checks:
    checks: _Checks = {}
    for name, metric in profile.metrics.items():
        for kind in metric.kinds:
            if valid := valid_units_of_kind(metric, kind):
                checks.setdefault(name, []).append((f"{kind}:{name}", 0 if kind == BOOLEAN else int(kind), valid))
    return checks
