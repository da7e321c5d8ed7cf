"""A quick first cut of a stream, to the few rows that may be in a set."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from dpa_core.hashing import Hashes

_BITS_EACH = 16


class Sieve:
    """A Bloom filter of hashes. All that were added pass, and under 1% of others while it has room."""

    def __init__(self, room: int) -> None:
        self._words = np.zeros(1 << (room * _BITS_EACH // 64).bit_length(), np.uint64)

    def add(self, hashes: Hashes) -> None:
        _add(self._words, hashes)

    def passes(self, hashes: Hashes) -> NDArray[np.bool_]:
        return _passes(self._words, hashes)


@njit(inline="always")
def _bits(hashed: np.uint64) -> np.uint64:
    """Four bits of one word, so that a look-up misses the cache once."""
    bits = np.uint64(0)
    for shift in range(40, 64, 6):
        bits |= np.uint64(1) << ((hashed >> np.uint64(shift)) & np.uint64(63))
    return bits


@njit(cache=True, nogil=True)
def _add(words: Hashes, hashes: Hashes) -> None:
    for hashed in hashes:
        words[hashed & np.uint64(len(words) - 1)] |= _bits(hashed)


@njit(cache=True, nogil=True)
def _passes(words: Hashes, hashes: Hashes) -> NDArray[np.bool_]:
    passes = np.empty(len(hashes), np.bool_)
    for row, hashed in enumerate(hashes):
        passes[row] = _bits(hashed) & ~words[hashed & np.uint64(len(words) - 1)] == 0
    return passes
