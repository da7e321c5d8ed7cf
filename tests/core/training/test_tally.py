from types import SimpleNamespace

import polars as pl

from dpa_core.chain.steps import Marks, Tally
from dpa_core.training.planner import tally_arrivals


def test_missing_values_are_counted_whichever_chunks_have_them():
    def chunk(**columns):
        return pl.DataFrame(columns).with_columns(
            _time=pl.lit(5, pl.Int64), _window=pl.lit(0, pl.Int64), _positive=False
        )

    chunks = [
        chunk(_trial=[True, True], age=["20", "30"], gender=["f", None], slot=["1", "2"]),
        chunk(_trial=[True, True, False], age=[None, "30", None], gender=[None, None, "m"], slot=[*"123"]),
        chunk(_trial=[False]),
    ]
    recipe = SimpleNamespace(
        logged_columns=["age", "slot", "gender"],
        arrivals=lambda head, end: chunks,
        batch=1,
        width=10,
    )
    (arrival,) = tally_arrivals(recipe, Marks(0, 0), 10)
    assert arrival.tally == Tally(4, 0, {"age": 1, "gender": 3})
