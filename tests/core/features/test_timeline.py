import numpy as np
import polars as pl

from dpa_core.features.timeline import Timeline


def test_ranges_hold_each_keys_events_in_order_however_busy_it_is():
    random = np.random.default_rng(0)
    keys = np.append(random.integers(0, 2**64, 300, np.uint64), np.array([0, 1, 2**64 - 1], np.uint64))
    bot = np.full(2000, keys[0])
    events = pl.DataFrame({"key": random.permutation(np.append(bot, random.choice(keys[:-50], 2000)))})
    events = events.with_columns(timestamp=random.integers(0, 100, 4000)).with_row_index()
    timeline = Timeline(events.iter_slices(700))
    times = random.integers(0, 120, len(keys))

    for key, time, first, last in zip(keys, times, *timeline.before(keys, times, 30), strict=True):
        own = [(at, row) for row, _, at in events.filter(key=key).rows() if time - 30 <= at < time]
        assert timeline.events["timestamp", "index"][first:last].rows() == sorted(own)
