"""The weights of a stretch's negatives, and the earlier ones that it rehearses. delays.py says why."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from dpa_core.chain.steps import Integers
from dpa_core.hashing import stable_hash
from dpa_core.models.lags import Shares, rows_of

DRAWS = pl.Schema(
    dict.fromkeys(["step", "window", "from_lag", "to_lag"], pl.Int64)
    | dict.fromkeys(["start", "scale", "weight"], pl.Float64)
)
_LOTS = 2**32
"""Lots are whole numbers, so that a draw is the same wherever its window lies in a stretch."""


@dataclass(frozen=True)
class Exposure:
    width: int
    ends: Integers
    advertisers: pl.Series
    """Those with delays of their own."""
    arrived: Shares
    """By step, advertiser and lag."""
    draws: pl.DataFrame
    """Each takes the trials of a `window` whose lots follow `start`, round the unit circle. Their share is
    that of the positives between the two lags, times `scale`."""

    def at_once(self) -> Self:
        """As if no positive were slow."""
        return replace(self, arrived=np.ones_like(self.arrived), draws=self.draws.clear())

    def weights(self, trials: pl.DataFrame) -> pl.Series:
        """For trials that are learned for the first time, by their `_step` and `_window`."""
        if (self.arrived == 1).all():
            return pl.ones(trials.height, pl.Float32, eager=True)
        steps = trials["_step"].to_numpy()
        ages = (self.ends[steps] - trials["_window"].to_numpy()) // self.width - 1
        lags = ages.clip(0, self.arrived.shape[2] - 1)
        return pl.Series(self.arrived[steps, self._rows(trials), lags], dtype=pl.Float32)

    @property
    def span(self) -> tuple[int, int]:
        """The times of the trials that are rehearsed; an empty range if there are none."""
        windows = self.draws["window"].to_numpy()
        return (
            (int(windows.min()) * self.width, int(windows.max() + 1) * self.width) if len(windows) else (0, 0)
        )

    def rehearsals(self, chunks: Iterable[pl.DataFrame]) -> list[pl.DataFrame]:
        """From the learned trials in `span`, each drawn one with its `_step` and `_weight`."""
        steps, windows, from_lags, to_lags, starts, scales, weights = (each.to_numpy() for each in self.draws)
        shares = (self.arrived[steps, :, to_lags] - self.arrived[steps, :, from_lags]) * scales[:, np.newaxis]
        first, lengths = (starts * _LOTS).astype(np.int64), (shares * _LOTS).astype(np.int64)
        last = first + lengths.max(axis=1)
        lows = np.concatenate([windows * _LOTS + first, windows * _LOTS])
        highs = np.concatenate(
            [windows * _LOTS + last.clip(0, _LOTS), windows * _LOTS + (last - _LOTS).clip(0)]
        )
        drawn = []
        for chunk in chunks:
            hashes = stable_hash(pl.repeat("lot", chunk.height, eager=True), chunk["_key"].to_numpy())
            lots = (hashes >> np.uint64(32)).astype(np.int64)
            rows, draw = _between(chunk["_window"].to_numpy() // self.width * _LOTS + lots, lows, highs)
            draw %= len(steps)
            # That was the longest of the advertisers' draws, and each keeps only its own.
            own = (lots[rows] - first[draw]) % _LOTS < lengths[draw, self._rows(chunk[rows])]
            rows, draw = rows[own], draw[own]
            drawn.append(
                chunk[rows].with_columns(
                    _step=pl.Series(steps[draw]), _weight=pl.Series(weights[draw], dtype=pl.Float32)
                )
            )
        return drawn

    def _rows(self, trials: pl.DataFrame) -> Integers | int:
        return rows_of(trials["advertiser_id"], self.advertisers) if len(self.advertisers) else 0


def _between(places: Integers, lows: Integers, highs: Integers) -> tuple[Integers, Integers]:
    """The number of each place that lies in a range, and the number of that range."""
    order = np.argsort(places)
    low, high = places[order].searchsorted(lows), places[order].searchsorted(highs)
    ranges = np.repeat(np.arange(len(low)), high - low)
    return order[np.arange(len(ranges)) + (high - (high - low).cumsum())[ranges]], ranges
