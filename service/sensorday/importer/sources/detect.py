"""Choosing the reader for a file by what is in it."""

import re
from itertools import groupby, islice
from operator import itemgetter

from sensorday.importer.entries import FileReader
from sensorday.importer.options import FileFormat, Options
from sensorday.importer.sources.flux_file import FluxFile, is_flux_header
from sensorday.importer.sources.json_file import JsonFile
from sensorday.importer.sources.known_table import find_known_table
from sensorday.importer.sources.line_file import LineFile
from sensorday.importer.sources.own_export import OwnExport, is_export_header
from sensorday.importer.tables.table import TableFile
from sensorday.importer.text.file import TextFile

_KNOWN_HEADER_LINES = 20
_JSON = re.compile(r'[\[\s]*\{\s*(?:["}]|$)|\[\s*\]?$')
_LINE_PROTOCOL = re.compile(
    r'(?:[^\s\\]|\\.)++ +(?!\d\d?:\d\d)(?:[^\s,=\\]|\\.)++=(?:"|[-+.\w]++(?:,\S+=|(?: +-?\d+)?$))'
)


def open_source(file: TextFile, options: Options, own_device: str | None = None) -> FileReader:
    """Raises `Invalid` if the file can be read in no way, or in more than one."""
    # Of a long line, its first piece says enough.
    head = [next(pieces)[1] for _, pieces in groupby(islice(file.pieces(), 100), key=itemgetter(0))]
    content = [text for line in head if (text := line.strip()[:2000]) and not text.startswith(("#", "//", "```"))]
    match options.format or _format(content[:3]):
        case "json":
            return JsonFile(file, options)
        case "lp":
            return LineFile(file, options, own_device)
    if table := find_known_table(file, head[:_KNOWN_HEADER_LINES], is_export_header):
        return OwnExport(table, options)
    if table := find_known_table(file, head[:_KNOWN_HEADER_LINES], is_flux_header):
        return FluxFile(table, options, own_device)
    return TableFile(file, options)


def _format(lines: list[str]) -> FileFormat:
    """A capture from a serial port often begins in the middle of a line, so the first one does not decide alone."""
    if lines and _JSON.match(lines[0]):
        return "json"
    if len(lines) > 1 and all(_JSON.match(line) for line in lines[1:]):
        return "json"
    return "lp" if 2 * sum(bool(_LINE_PROTOCOL.match(line)) for line in lines) >= max(len(lines), 1) else "csv"
