import polars as pl
from hypothesis import given
from hypothesis import strategies as st

from dpa_core.distinct import distinct_rows

cells = st.sampled_from([None, "", "a", "b", "ab", "a text too long to be kept inline"])


@given(st.lists(st.tuples(cells, cells)))
def test_distinct_rows_come_once_and_give_back_the_whole(rows):
    distinct, places = distinct_rows(pl.DataFrame(rows, {"x": pl.String, "y": pl.String}, orient="row"))

    assert distinct.rows() == list(dict.fromkeys(rows))
    assert distinct[places].rows() == rows
