"""A bounded cache for pure functions of a sender's text, which run once for each value of a batch.

Other pure functions take `functools.lru_cache`, and whatever can go stale a cache from cachetools.
"""

from collections.abc import Callable, Hashable
from typing import TypeVar

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")


class Memo(dict[K, V]):
    """`memo[key]` is `compute(key)`, at the price of a dict look-up when the key was seen lately.

    Unlike `lru_cache` it can decline a key, so senders cannot fill memory with huge ones.
    """

    def __init__(self, compute: Callable[[K], V], size: int, keep: Callable[[K], bool] | None = None) -> None:
        self._compute = compute
        self._size = size
        self._keep = keep

    def __missing__(self, key: K) -> V:
        value = self._compute(key)
        if self._keep is None or self._keep(key):
            if len(self) >= self._size:
                self.clear()
            self[key] = value
        return value
