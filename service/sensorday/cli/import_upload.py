"""The pass that stores: rows go out in batches, each while the next is being read."""

from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

from sensorday.cli.import_service import Answer, Service, encode_reading
from sensorday.domain.limits import MAX_BODY_BYTES
from sensorday.importer.entries import Entry, Refused, Row, Skipped
from sensorday.importer.run.line_notes import LineNotes

# Small enough to be answered within seconds by a throttled table, and cheap to send again.
_BATCH_READINGS = 2_000
_BATCH_BYTES = 2**20


class Upload:
    """The counts are true at every moment, so they can be reported after an interruption."""

    def __init__(self, service: Service) -> None:
        self.stored = 0
        self.skipped = LineNotes()
        self.refused = LineNotes()
        self.warnings = LineNotes()
        self._service = service

    def send(self, entries: Iterable[Entry]) -> None:
        with ThreadPoolExecutor(1) as pool:
            sent: tuple[list[int], Future[Answer]] | None = None
            for lines, readings in self._batches(entries):
                if sent:
                    self._count(*sent)
                sent = lines, pool.submit(self._service.post, readings)
            if sent:
                self._count(*sent)

    def _batches(self, entries: Iterable[Entry]) -> Iterator[tuple[list[int], list[bytes]]]:
        lines: list[int] = []
        readings: list[bytes] = []
        size = 0
        for entry in entries:
            if isinstance(entry, Row) and entry.pictured_id is not None:
                entry = self._without_picture(entry, entry.pictured_id)
            if not isinstance(entry, Row):
                (self.refused if isinstance(entry, Refused) else self.skipped).add(entry.line, entry.reason)
                continue
            reading = encode_reading(entry.draft)
            if len(reading) + len(b"[]") > MAX_BODY_BYTES:
                self.refused.add(entry.line, "it is larger than a request may be; split it")
                continue
            if readings and (len(readings) == _BATCH_READINGS or size + len(reading) > _BATCH_BYTES):
                yield lines, readings
                lines, readings, size = [], [], 0
            lines.append(entry.line)
            readings.append(reading)
            size += len(reading)
        if readings:
            yield lines, readings

    def _without_picture(self, row: Row, data_id: str) -> Entry:
        """A picture is part of a reading's identity, so its values alone would be stored beside the original."""
        assert row.draft.device_id is not None
        if not row.draft.values:
            return Skipped(row.line, "only a picture, which an export does not hold")
        if self._service.role != "admin":
            return Refused(
                row.line,
                "it had a picture, and a write token cannot check that the reading is not stored already; "
                "use an admin token, or add --skip image",
            )
        if self._service.has_reading(row.draft.device_id, data_id):
            return Skipped(row.line, "stored already, with its picture")
        return row

    def _count(self, lines: list[int], sent: Future[Answer]) -> None:
        answer = sent.result()
        self.stored += answer.accepted
        for tally, notes in ((self.refused, answer.rejected), (self.warnings, answer.warnings)):
            for note in notes:
                tally.add(lines[note.index], note.reason)
