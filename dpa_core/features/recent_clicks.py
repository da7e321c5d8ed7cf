"""What users' latest clicks were on, for many events at once."""

import numpy as np
import polars as pl

from dpa_core.features.past import RECENT_CLICKS
from dpa_core.features.timeline import Integers, Timeline
from dpa_core.hashing import Hashes
from dpa_core.text import SEPARATOR


class RecentClicks:
    """Values are numbered in the order of their text, so that only numbers are ever sorted."""

    def __init__(self, clicks: Timeline, column: str, split: bool) -> None:
        """The timeline is by user. With `split`, each value of a multi-value cell counts by itself."""
        self._clicks = clicks
        cells = clicks.events.get_column(column, default=pl.Series(column, dtype=pl.String))
        values, sizes = cells, np.ones(len(cells), np.int64)
        if split:
            values = cells.str.split(SEPARATOR).explode()
            sizes += cells.str.count_matches(SEPARATOR, literal=True).to_numpy()
        self._starts = np.append(0, sizes.cumsum())
        self._values = values.unique().sort()
        self._numbers = values.cast(pl.Enum(self._values)).to_physical().to_numpy()

    def tally(self, users: Hashes, times: Integers, span: int) -> pl.DataFrame:
        """Each query's `row`, with each `value` among its latest clicks and how many `clicks` have it.

        They come by row, and then by value.
        """
        first, last = self._clicks.before(users, times, span)
        rows = np.flatnonzero(first < last)
        ends = self._starts[last[rows]]
        sizes = ends - self._starts[np.maximum(first[rows], last[rows] - RECENT_CLICKS)]
        numbers = self._numbers[np.arange(sizes.sum()) + np.repeat(ends - sizes.cumsum(), sizes)]
        pairs, clicks = np.unique(np.repeat(rows << 32, sizes) | numbers, return_counts=True)
        values = self._values.gather(pairs & 0xFFFFFFFF)
        return pl.DataFrame({"row": pairs >> 32, "value": values, "clicks": clicks})
