"""A file of InfluxDB line protocol, as Telegraf and `influx_inspect export` write it."""

from collections.abc import Iterator

from sensorday.domain.readings import Rejection
from sensorday.formats.line_protocol import DEVICE_TAGS, read_lines
from sensorday.importer.entries import Entry, FileReader, Refused, Row
from sensorday.importer.options import Options
from sensorday.importer.text.file import TextFile


def device_tags(options: Options) -> tuple[str, ...]:
    return (options.device_column,) if options.device_column else options.device_tags or DEVICE_TAGS


class LineFile(FileReader):
    def __init__(self, file: TextFile, options: Options, own_device: str | None) -> None:
        super().__init__(options, "InfluxDB line protocol")
        self._file = file
        self._precision = options.precision
        self._device_tags = device_tags(options)
        self._untagged_device = options.device or own_device

    def entries(self) -> Iterator[Entry]:
        # An export begins with the statement that would create its database.
        lines = ("" if line.startswith("CREATE DATABASE ") else line for line in self._file.lines())
        for line, draft in read_lines(lines, self._precision, self._device_tags, self._untagged_device):
            if isinstance(draft, Rejection):
                yield Refused(line, draft.reason)
            else:
                self.renaming.apply(draft, line)
                yield Row(line, draft)
