"""A rejection or warning that a device has met, with how often and when."""

from typing import Literal

import msgspec

Kind = Literal["rejected", "warning"]


class Problem(msgspec.Struct, frozen=True, array_like=True, gc=False):
    kind: Kind
    reason: str
    """The latest of the reasons that differ only in their numbers and times."""
    count: int
    first_us: int
    last_us: int
