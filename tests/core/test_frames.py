from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from dpa_core.errors import DpaError
from dpa_core.frames import text_frame


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (pd.Series([7, 8]), ["7", "8"]),
        (pd.Series([7.0, 7.5, np.nan]), ["7", "7.5", None]),
        (pd.Series([7, None], dtype="Int64"), ["7", None]),
        (pd.Series([" a ", "7.0", "", None]), ["a", "7", None, None]),
        (pd.Series([True, None]), ["true", None]),
        (pd.Series([True, False]), ["true", "false"]),
        (pd.Series([7.0, None, 8.0], dtype="category"), ["7", None, "8"]),
        (pd.Series([7, "a", None], dtype="category"), ["7", "a", None]),
        (pd.Series([None, None], dtype="category"), [None, None]),
        (pd.cut(pd.Series([22]), [20, 25]), ["(20, 25]"]),
        (pd.Series([7, 7.0, "7", np.int8(7), np.float32(7), Decimal(7), pd.NA]), [*"777777", None]),
        (
            pd.Series([2**53 + 1, 0.5, 2**70], dtype=object),
            ["9007199254740993", "0.5", "1180591620717411303424"],
        ),
        (
            pd.Series([[1, "a", None], (2.0,), np.array([3, 4]), {"y", "x"}, "b|c"]),
            ["1|a", "2", "3|4", "x|y", "b|c"],
        ),
        (pd.Series([[], None, [None]]), [None, None, None]),
        (pd.Series([[1, 2], None], dtype=pd.ArrowDtype(pa.list_(pa.int64()))), ["1|2", None]),
        (pd.Series([0, 1], dtype="Sparse[int]"), ["0", "1"]),
        (pd.Series([], dtype=object), []),
    ],
)
def test_raw_values_become_text(column, expected):
    texts = text_frame(pd.DataFrame({"cell": column})[::-1], ["cell"])
    assert texts.schema == {"cell": pl.String}
    assert texts["cell"].to_list() == expected[::-1]


def test_absent_columns_are_null_and_the_height_is_kept():
    frame = pd.DataFrame({"a": [1, 2], 5: [3, 4]}, index=[9, 9])
    assert text_frame(frame, ["b", "a", "b"]).rows() == [(None, "1"), (None, "2")]
    assert text_frame(frame, []).shape == (2, 0)


def test_unreadable_and_repeated_columns_are_named():
    with pytest.raises(DpaError, match=r"Column a .*row 1 is a dict"):
        text_frame(pd.DataFrame({"a": [1, {"b": 2}]}), ["a"])
    with pytest.raises(DpaError, match="2 columns named a"):
        text_frame(pd.DataFrame([[1, 2]], columns=["a", "a"]), ["a"])
