"""Bounds the work that a parser spends on a sender's bytes."""

import io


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
