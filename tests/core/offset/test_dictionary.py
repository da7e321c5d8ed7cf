import numpy as np
import polars as pl
import pyarrow as pa
from hypothesis import given, settings
from hypothesis import strategies as st

from dpa_core.offset.dictionary import NONE, Dictionary
from dpa_core.offset.encoding import UNSCOPED
from dpa_core.offset.spans import LONG, span_of, split

# `}` is one bit from the separator, and lengths fall on both sides of a word and of Arrow's inline text.
VALUES = st.text("ab}\0é", max_size=19)
CELLS = st.none() | st.lists(VALUES, max_size=4).map("|".join) | st.text("a|", max_size=30)


def read_back(column, multi_value):
    dictionary = Dictionary.empty()
    starts, spans = split(column, multi_value)
    entries = dictionary.look_up(0, UNSCOPED, spans, add=True)
    texts = dictionary.texts().to_list()
    assert len(set(texts)) == len(texts)
    assert [dictionary.look_up(0, UNSCOPED, span_of(each), add=False)[0] for each in texts] == [
        *range(len(texts))
    ]
    return [[texts[entry] for entry in cell] for cell in np.split(entries, starts[1:])[:-1]]


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.lists(CELLS, max_size=12), st.lists(CELLS, max_size=3), st.integers(0, 9))
def test_a_column_is_read_as_python_splits_it(first, second, skipped):
    column = pl.concat([pl.Series(cells, dtype=pl.String) for cells in (first, second)], rechunk=False)
    cells = [cell or "" for cell in (first + second)[skipped:]]
    assert read_back(column[skipped:], False) == [[cell] for cell in cells]
    assert read_back(column[skipped:], True) == [[*filter(None, cell.split("|"))] or [""] for cell in cells]


def test_the_text_that_a_null_hides_is_not_read():
    array = pa.array(["a|b", "a text too long to be inline", "c"], pa.string_view())
    hidden = pa.Array.from_buffers(array.type, 3, [pa.py_buffer(b"\x04"), *array.buffers()[1:]])
    assert read_back(pl.Series(hidden), True) == [[""], [""], ["c"]]


def test_values_keep_their_entries_as_the_dictionary_grows():
    values = [f"{number}" if number % 2 else f"product {number}" for number in range(100_000)]
    dictionary, (_, spans) = Dictionary.empty(), split(pl.Series(values * 2), False)
    assert dictionary.look_up(0, UNSCOPED, spans, add=True).tolist() == [*range(100_000)] * 2
    assert dictionary.texts().to_list() == values


def test_long_values_whose_hashes_collide_stay_apart():
    dictionary, (_, spans) = (
        Dictionary.empty(),
        split(pl.Series(["product 1", "product 2", "product 10"]), False),
    )
    spans.tags[:] = LONG
    assert dictionary.look_up(0, UNSCOPED, spans, add=False).tolist() == [NONE] * 3
    assert dictionary.look_up(0, UNSCOPED, spans, add=True).tolist() == [0, 1, 2]
    assert dictionary.look_up(0, UNSCOPED, spans, add=False).tolist() == [0, 1, 2]
