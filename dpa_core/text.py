"""Raw values as text, so that one id is one value however it was read."""

import re

import numpy as np
import polars as pl
from numba import njit
from polars.datatypes import DataTypeClass

from dpa_core.views import Addresses, Views, Words, bytes_of, length_of

SEPARATOR = "|"
"""Between the values of a multi-value cell."""

_SAVED_AS_FLOAT = r"^(-?\d+)\.0$"
_WHITESPACE = "".join(filter(str.isspace, map(chr, [*range(0x1C), *range(0x20, 0x3001)])))  # as Polars has it
_STARTS_SPACE = np.isin(np.arange(256), [space.encode()[0] for space in _WHITESPACE])


def as_text(column: pl.Series) -> pl.Series:
    """`7`, `7.0` and `"7"` all give `"7"`. Blanks and NaN give null, and a list joins with `|`."""
    if column.dtype == pl.String:
        views = Views.of(column)
        blanks, doubtful = _survey(views.words, views.buffers)
        if not doubtful:  # most text needs no work, and looking is fifty times as fast
            return column if blanks == column.null_count() else column.set(column == "", None)
    if isinstance(column.dtype, pl.Array):
        column = column.arr.to_list()
    if isinstance(column.dtype, pl.List):
        column = column.list.eval(_text(pl.element(), column.dtype.inner)).list.join(SEPARATOR)
    return column.to_frame("cell").select(_text(pl.col("cell"), column.dtype)).to_series().alias(column.name)


def one_text(value: str | float) -> str | None:
    """`as_text` for one value of a request."""
    text = str(value).strip(_WHITESPACE)
    return (re.sub(_SAVED_AS_FLOAT, r"\1", text) if text.endswith(".0") else text) or None


def micros_as_text(micros: int) -> str:
    """An amount from 0 up, for ingest. It has six decimals, since three could be read as thousands."""
    return f"{micros // 1_000_000}.{micros % 1_000_000:06}"


@njit(cache=True, nogil=True)
def _survey(words: Words, buffers: Addresses) -> tuple[int, int]:
    """How many cells are blank, and how many end in `.0` or may have a space at an end."""
    blanks = doubtful = 0
    for row in range(len(words) // 2):
        text, last = bytes_of(words, buffers, row), length_of(words, row) - 1
        blanks += last < 0
        while last > 0 and text[last] & 0xC0 == 0x80:  # inside a character
            last -= 1
        # Before a short cell's text lies its length's top byte, a zero.
        as_float = (text[last - 1] == ord(".")) & (text[last] == ord("0"))
        doubtful += _STARTS_SPACE[text[0]] | _STARTS_SPACE[text[last]] | as_float
    return blanks, doubtful


def _text(cell: pl.Expr, dtype: pl.DataType | DataTypeClass) -> pl.Expr:
    if dtype.is_integer():
        return cell.cast(pl.String)
    if dtype.is_float():
        whole = cell.cast(pl.Int128, strict=False)
        return (
            pl.when(whole == cell).then(whole.cast(pl.String)).otherwise(cell.fill_nan(None).cast(pl.String))
        )
    # A column of ids with one blank becomes floats in pandas, which then saves 7 as "7.0".
    text = cell.cast(pl.String).str.strip_chars().str.replace(_SAVED_AS_FLOAT, "${1}")
    return pl.when(text != "").then(text)
