"""A 64-bit hash of text that never changes.

Stored event order, initial vectors and audience membership rest on it. Polars and Python promise no
such stability for theirs.
"""

from collections.abc import Iterable
from itertools import accumulate

import numpy as np
import polars as pl
from numba import njit
from numpy.typing import NDArray

from dpa_core.views import SHORT_BYTES, Addresses, Views, Words, bytes_of, inlined, length_of

Hashes = NDArray[np.uint64]


@njit(cache=True, nogil=True, inline="always")
def mix(value: np.uint64) -> np.uint64:
    """The SplitMix64 step: a bijection that spreads every bit. Takes a scalar or an array."""
    value = value + np.uint64(0x9E3779B97F4A7C15)
    value = (value ^ (value >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    value = (value ^ (value >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return value ^ (value >> np.uint64(31))


@inlined
def _step(state: np.uint64, byte: np.uint64) -> np.uint64:
    return (state ^ byte) * np.uint64(0x100000001B3)  # FNV-1a


@inlined
def _hash_span(data: NDArray[np.uint8] | bytes, begin: int, end: int, seed: np.uint64) -> np.uint64:
    state = mix(seed)
    for position in range(begin, end):
        state = _step(state, np.uint64(data[position]))
    return mix(state)


@njit(cache=True, nogil=True)
def _hash_bytes(offsets: NDArray[np.int64], data: NDArray[np.uint8] | bytes, seeds: Hashes) -> Hashes:
    hashes = np.empty(len(seeds), np.uint64)
    for row in range(len(seeds)):
        hashes[row] = _hash_span(data, offsets[row], offsets[row + 1], seeds[row])
    return hashes


@inlined
def _hash_short(head: np.uint64, tail: np.uint64, length: int, seed: np.uint64) -> np.uint64:
    """`_hash_span` of a short cell. It has no branch, so the processor hashes several at once."""
    state = mix(seed)
    for position in range(SHORT_BYTES):
        word = head if position < 4 else tail
        stepped = _step(state, (word >> np.uint64(8 * ((position + 4) % 8))) & np.uint64(0xFF))
        state = stepped if position < length else state
    return mix(state)


@njit(cache=True, nogil=True)
def _hash_cells(words: Words, buffers: Addresses, seeds: Hashes) -> Hashes:
    hashes = np.empty(len(seeds), np.uint64)
    for row in range(len(seeds)):
        hashes[row] = _hash_short(words[2 * row], words[2 * row + 1], length_of(words, row), seeds[row])
    for row in range(len(seeds)):
        if length_of(words, row) > SHORT_BYTES:
            hashes[row] = _hash_span(bytes_of(words, buffers, row), 0, length_of(words, row), seeds[row])
    return hashes


@njit(cache=True, nogil=True)
def _hash_repeatedly(data: bytes, seeds: Hashes) -> Hashes:
    return np.array([_hash_span(data, 0, len(data), seed) for seed in seeds])


def stable_hash(text: pl.Series, seed: int | Hashes = 0) -> Hashes:
    """One hash per row; null hashes as the empty text. Pass hashes as `seed` to chain columns."""
    if text.is_empty():
        return np.empty(0, np.uint64)
    views = Views.of(text)
    return _hash_cells(views.words, views.buffers, np.full(len(text), seed, np.uint64))


def hash_texts(texts: Iterable[str], seed: int = 0) -> Hashes:
    """`stable_hash` for the few texts of one request, without the cost of a Series."""
    encoded = [text.encode(errors="replace") for text in texts]
    offsets = np.array([0, *accumulate(map(len, encoded))], np.int64)
    return _hash_bytes(offsets, b"".join(encoded), np.array([seed] * len(encoded), np.uint64))


def hash_under(text: str, seeds: Hashes) -> Hashes:
    """`stable_hash` of one text, under each of the seeds."""
    return _hash_repeatedly(text.encode(errors="replace"), seeds)


def hash_columns(frame: pl.DataFrame, columns: Iterable[str]) -> Hashes:
    """One hash per row, of those columns together."""
    hashes = np.zeros(frame.height, np.uint64)
    for column in columns:
        hashes = stable_hash(frame[column], hashes)
    return hashes


def among(hashes: Hashes, ordered: Hashes) -> NDArray[np.bool_]:
    """Which of the hashes are among those, which are sorted."""
    if not len(ordered):
        return np.zeros(len(hashes), bool)
    return np.equal(ordered.take(np.searchsorted(ordered, hashes), mode="clip"), hashes)


def in_both(some: Hashes, others: Hashes) -> Hashes:
    """Both are sorted, and so is the result. It takes time by the size of the smaller."""
    few, many = sorted((some, others), key=len)
    return few[among(few, many)]
