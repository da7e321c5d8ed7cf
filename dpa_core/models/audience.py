"""Thresholds on the lookalike score that admit each advertiser's chosen share of users."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from dpa_core.hashing import stable_hash
from dpa_core.offset.scorer import Scorer

_CURVE_SHARES = np.arange(1, 101) / 100
_GRID_CELLS = 4_000_000
"""Scores held at once."""


def draw_thresholds(
    scorer: Scorer, users: pl.DataFrame, products: pl.DataFrame, shares: Mapping[str, float]
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Each advertiser's `threshold` and `tie_share`, and its whole threshold-percentile curve.

    A user counts with their best score over the advertiser's `products`. `users` has a count, `_users`.
    """
    counts = users["_users"].to_numpy()
    chosen, curves = [], []
    for (advertiser,), own in products.sort("advertiser_id").group_by("advertiser_id", maintain_order=True):
        slices = own.iter_slices(max(_GRID_CELLS // users.height, 1))
        best = np.max([scorer.score_grid(users, some).max(axis=1) for some in slices], axis=0)
        share = shares[advertiser]
        thresholds, tie_shares = _cut(best, counts, np.append(_CURVE_SHARES, share))
        chosen.append((advertiser, thresholds[-1], tie_shares[-1], share))
        curves += [(advertiser, *point) for point in zip(_CURVE_SHARES, thresholds[:-1], strict=True)]
    return _table(chosen, "threshold", "tie_share", "audience_share"), _table(
        curves, "audience_share", "threshold"
    )


def in_audience(
    scores: NDArray[np.float64], user_ids: pl.Series, advertiser_id: str, threshold: float, tie_share: float
) -> NDArray[np.bool_]:
    """Whole cells of users tie at the threshold, so a stable hash admits `tie_share` of them."""
    salt = int(stable_hash(pl.Series([advertiser_id]))[0])
    lot = stable_hash(user_ids, salt) / 2.0**64
    return np.where(lot < tie_share, scores >= threshold, scores > threshold)


def _cut(
    best: NDArray[np.float64], counts: NDArray[np.integer], shares: NDArray[np.float64]
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    negated, level = np.unique(-best, return_inverse=True)
    at = np.bincount(level, counts) / counts.sum()
    last = np.minimum(at.cumsum().searchsorted(shares), len(at) - 1)
    above = at.cumsum()[last] - at[last]
    return -negated[last], np.clip((shares - above) / at[last], 0, 1)


def _table(rows: Sequence[tuple[object, ...]], *numbers: str) -> pl.DataFrame:
    return pl.DataFrame(rows, {"advertiser_id": pl.String} | dict.fromkeys(numbers, pl.Float64), orient="row")
