"""Invented words, and draws of them, for simulated titles and pages."""

import numpy as np
import polars as pl

_LETTERS = np.array([*"bcdfgjklmnpqrtvwxzao"])  # none that a plural rule would touch


def invented_words(count: int, length: int) -> pl.Series:
    digits = np.arange(count)[:, None] // len(_LETTERS) ** np.arange(length) % len(_LETTERS)
    return pl.Series(["".join(word) for word in _LETTERS[digits]])


def zipf(random: np.random.Generator, ranks: int, size: int) -> np.ndarray:
    """The offset flattens the head as in product titles, where no word is as common as "the" is in prose."""
    shares = np.cumsum(1 / (np.arange(ranks) + 2.7))
    return shares.searchsorted(random.random(size) * shares[-1])
