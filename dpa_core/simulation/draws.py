"""Random draws that depend only on what they are drawn for.

A generator's stream depends on how much was drawn before. These are hashes of (seed, purpose, serial
number), so an event is the same whichever call produces it, and two runs share their luck.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from dpa_core.hashing import hash_texts, mix

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Flags = NDArray[np.bool_]


@dataclass(frozen=True)
class Draws:
    """Each method gives one value per serial number. Different purposes are independent."""

    seed: int
    serials: Integers

    def about(self, keys: Integers | int) -> "Draws":
        """For each serial number together with its key, such as a request and a product."""
        return Draws(self.seed, _mixed(self.serials.view(np.uint64)).view(np.int64) + keys)

    def uniform(self, purpose: str) -> Floats:
        """In (0, 1)."""
        bits = _mixed(_mixed(self.serials.view(np.uint64) ^ hash_texts([f"{self.seed}/{purpose}"])))
        return np.asarray(((bits >> np.uint64(12)) + 0.5) / 2**52)

    def chance(self, purpose: str, rate: Floats | float) -> Flags:
        return self.uniform(purpose) < rate

    def between(self, purpose: str, low: float, high: float) -> Floats:
        return low + (high - low) * self.uniform(purpose)

    def below(self, purpose: str, limit: int) -> Integers:
        return (self.uniform(purpose) * limit).astype(np.int64)

    def factor(self, purpose: str, spread: float) -> Floats:
        """Log-normal, with a median of 1."""
        radius = np.sqrt(-2 * np.log(self.uniform(purpose)))
        return np.asarray(np.exp(spread * radius * np.cos(self.between(f"{purpose} angle", 0, np.pi))))

    def weighted(self, purpose: str, weights: Floats) -> Integers:
        """Positions in `weights`, each as likely as its weight."""
        edges = np.cumsum(weights)
        return np.asarray(np.searchsorted(edges, self.uniform(purpose) * edges[-1]))

    def choice(self, name: str, shares: Mapping[str, float]) -> pl.Series:
        return pl.Series(name, list(shares)).gather(self.weighted(name, np.array(list(shares.values()))))

    def delay(self, purpose: str, median: Floats | int, longest: int) -> Integers:
        """Log-logistic, cut off at `longest`: most delays are short, and a few are a hundred times longer."""
        spread = 1.4
        share = self.uniform(purpose) / (1 + (median / longest) ** (1 / spread))
        return np.asarray(median * (share / (1 - share)) ** spread, np.int64)


def _mixed(bits: NDArray[np.uint64]) -> NDArray[np.uint64]:
    return np.asarray(mix(bits))  # type: ignore[arg-type]
