"""The limits of the public contract, the same on every store, and a bound on the work of parsers."""

import io

MAX_BODY_BYTES = 16 * 2**20
MAX_IMAGE_BYTES = 10 * 2**20
MAX_IMAGE_PIXELS = 64_000_000
MAX_READINGS = 20_000
MAX_READING_BYTES = 64 * 2**10
MAX_NESTING = 8
MAX_DEVICE_ID_CHARS = 128
MAX_METRIC_NAME_BYTES = 200
MAX_METRICS = 1_000
MAX_UNIT_CHARS = 64
MAX_LABEL_CHARS = 200
MAX_DIGITS = 38
DEFAULT_PAGE = 2_000
MAX_PAGE = 10_000
MAX_SERIES_POINTS = 2_000_000


class BoundedReads(io.BytesIO):
    """A file in memory that raises `OverflowError` past a number of reads.

    gzip and Pillow parse headers in Python, so millions of empty members or segments would take them many seconds.
    """

    def __init__(self, data: bytes, max_reads: int) -> None:
        super().__init__(data)
        self._reads_left = max_reads

    def read(self, size: int | None = -1, /) -> bytes:
        self._reads_left -= 1
        if self._reads_left < 0:
            raise OverflowError
        return super().read(size)
