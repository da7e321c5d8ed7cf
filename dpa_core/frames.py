"""From a caller's pandas frame of raw values to the text that models read."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

from dpa_core.errors import DpaError
from dpa_core.text import SEPARATOR, as_text

_COLLECTIONS = (list, tuple, np.ndarray, set, frozenset)


def text_frame(frame: pd.DataFrame, columns: Iterable[str]) -> pl.DataFrame:
    """Those columns as text, by the rules of `as_text`. An absent column is all null."""
    texts = {}
    for name in dict.fromkeys(columns):
        column = frame[name] if name in frame.columns else pd.Series(index=frame.index, dtype=float)
        if isinstance(column, pd.DataFrame):
            raise DpaError(f"The frame has {column.shape[1]} columns named {name}. Keep one.")
        try:
            texts[name] = _column_text(column)
        except (pa.ArrowException, pl.exceptions.PolarsError, OverflowError, UnicodeError) as error:
            raise DpaError(
                f"Column {name} holds a value that cannot be read as text ({str(error).splitlines()[0]}). "
                "Use text, numbers, or lists of them."
            ) from error
    return pl.DataFrame(texts or None, height=len(frame))


def _column_text(column: "pd.Series[Any]") -> pl.Series:
    if isinstance(column.dtype, pd.CategoricalDtype):
        codes = pl.Series(column.cat.codes.to_numpy(np.int64)).replace(-1, None)
        return _column_text(pd.Series(column.cat.categories)).gather(codes)
    if column.dtype == object or isinstance(column.dtype, pd.IntervalDtype | pd.PeriodDtype | pd.SparseDtype):
        return _object_text(column.to_numpy(object))
    return as_text(pl.Series(pa.array(column, from_pandas=True)))


def _object_text(cells: np.ndarray) -> pl.Series:
    """Converts each type of cell by itself: a common type would round long ids, or not exist."""
    rows_by_type = defaultdict(list)
    for row in np.flatnonzero(~pd.isna(cells)).tolist():
        rows_by_type[type(cells[row])].append(row)
    texts = pl.repeat(None, len(cells), dtype=pl.String, eager=True)
    for kind, rows in rows_by_type.items():
        if issubclass(kind, _COLLECTIONS):
            part = _joined_text(cells[rows])
        elif issubclass(kind, dict):
            raise pa.ArrowTypeError(f"row {rows[0]} is a dict")
        elif issubclass(kind, float | bool | bytes | np.generic | pd.Timestamp):
            part = as_text(pl.Series(pa.array(cells[rows].tolist())))
        else:
            part = as_text(pl.Series(pa.array(map(str, cells[rows]), pa.string())))
        texts = texts.scatter(rows, part)
    return texts


def _joined_text(cells: np.ndarray) -> pl.Series:
    # A set's order changes from one process to the next.
    lists = [sorted(cell, key=str) if isinstance(cell, set | frozenset) else cell for cell in cells]
    values = _object_text(np.fromiter((value for cell in lists for value in cell), object))
    offsets = np.cumsum([0, *map(len, lists)])
    return as_text(pl.Series(pa.LargeListArray.from_arrays(offsets, values.to_arrow())).list.join(SEPARATOR))
