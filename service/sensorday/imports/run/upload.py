"""Storing a plan's batches."""

from collections.abc import Callable, Iterator
from copy import deepcopy

from sensorday.core.errors import amount
from sensorday.core.readings import Verdict
from sensorday.imports.entries import LineNotes
from sensorday.imports.run.batches import CheckedBatch, read_batches
from sensorday.imports.run.plan import ImportPlan

_CANNOT_CHECK = (
    "it had a picture, and a write token cannot check that the reading is not stored already; "
    "use an admin token, or do without the check (--skip image)"
)


class Upload:
    """The counts are true at every moment, so they can be reported after an interruption."""

    def __init__(
        self, plan: ImportPlan, post: Callable[[bytes], Verdict], has_reading: Callable[[str, str], bool | None]
    ) -> None:
        """`post` stores a JSON array. `has_reading` takes a device and a dataId, and is None if it may not know."""
        self.stored = 0
        """How many different readings of the file are now in the store."""
        self.left_out = deepcopy(plan.left_out)
        self._already_stored = self._conflicting = 0
        self._warnings = LineNotes()
        self._plan = plan
        self._post = post
        self._has_reading = has_reading

    @property
    def added(self) -> int:
        return max(self.stored - self._already_stored, 0)

    def steps(self) -> Iterator[float]:
        """Stores a batch at each step, and gives the share of the file that is done."""
        done = 0
        for batch in read_batches(self._plan.batches):
            places = [place for place in range(len(batch.lines)) if self._is_to_send(batch, place)]
            if places:
                answer = self._post(b"[%s]" % b",".join([batch.readings[place] for place in places]))
                self._already_stored += answer.already_stored or 0
                self._conflicting += answer.conflicting
                for lines, notes in ((self.left_out.refused, answer.rejected), (self._warnings, answer.warnings)):
                    for note in notes:
                        lines.add(batch.lines[places[note.index]], note.reason)
                refused = {places[note.index] for note in answer.rejected}
                repeats = {place for place in places if done + place in self._plan.repeats}
                self.stored += answer.accepted - len(repeats - refused)
            done += len(batch.lines)
            yield done / self._plan.rows

    def outcome(self) -> list[str]:
        notes = self._warnings.sentences()
        if there := self.stored - self.added:
            notes.append(f"{there:,} of the readings had been stored before, and are left as they were")
        if self._conflicting:
            notes.append(
                f"{self._conflicting:,} of the readings differ from one that was stored before with the same time, and "
                "both now count in charts and means; to replace the old ones, undo this import, delete them or undo "
                "their import, and import again"
            )
        total = f"{amount(self.stored, 'reading')} stored"
        return [*(f"Note: {note}" for note in notes), *self.left_out.concluding(total)]

    def _is_to_send(self, batch: CheckedBatch, place: int) -> bool:
        """A picture is part of a reading's identity, so its values alone would be stored beside the original."""
        if place not in batch.pictured:
            return True
        is_stored = self._has_reading(*batch.pictured[place])
        if is_stored is None:
            self.left_out.refused.add(batch.lines[place], _CANNOT_CHECK)
        elif is_stored:
            self.left_out.skipped.add(batch.lines[place], "stored already, with its picture")
        return is_stored is False
