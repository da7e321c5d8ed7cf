"""The compiled loops over a column of text, against their plain definitions."""

import polars as pl
import pyarrow as pa
from hypothesis import given, settings
from hypothesis import strategies as st

from dpa_core.hashing import stable_hash
from dpa_core.text import as_text, one_text
from dpa_core.views import Views

CELLS = st.lists(st.none() | st.text("7.0+é€あ \t\x1c\x85\xa0\u2003\u3000\0", max_size=20), max_size=12)
MASK = 2**64 - 1


def column(cells):
    """In two chunks, the first of them a slice."""
    whole = pl.Series(["a text that is left out", *cells], dtype=pl.String)
    return pl.concat([whole[1:8], pl.Series(cells[7:], dtype=pl.String)], rechunk=False)


def mixed(value):
    value = value + 0x9E3779B97F4A7C15 & MASK
    value = (value ^ value >> 30) * 0xBF58476D1CE4E5B9 & MASK
    value = (value ^ value >> 27) * 0x94D049BB133111EB & MASK
    return value ^ value >> 31


def hashed(text, seed):
    state = mixed(seed)
    for byte in text.encode():
        state = (state ^ byte) * 0x100000001B3 & MASK
    return mixed(state)


@settings(derandomize=True, deadline=None)
@given(CELLS, st.integers(0, MASK))
def test_hashes_are_fnv_between_two_mixes(cells, seed):
    assert stable_hash(column(cells), seed).tolist() == [hashed(cell or "", seed) for cell in cells]


@settings(derandomize=True, deadline=None)
@given(CELLS)
def test_text_is_left_alone_only_if_it_is_clean(cells):
    expected = [(cell and one_text(cell)) or None for cell in cells]
    assert as_text(column(cells)).to_list() == expected
    assert [as_text(column([cell]))[0] for cell in cells] == expected


@settings(derandomize=True, deadline=None)
@given(CELLS, st.integers(1, 14))
def test_lengths_and_bytes_are_those_of_utf_8(cells, place):
    views, encoded = Views.of(column(cells)), [(cell or "").encode() for cell in cells]
    assert views.lengths.tolist() == list(map(len, encoded))
    assert views.from_end(place).tolist() == [(bytes(place) + text)[-place] for text in encoded]


def test_a_null_is_empty_whatever_its_view_holds():
    array = pa.array(["a text that is left out", "kept", "another that is hidden"] * 4, pa.string_view())
    _, *parts = array.buffers()
    hidden = pa.Array.from_buffers(array.type, 12, [pa.py_buffer(b"\x92\x04"), *parts])
    assert Views.of(pl.Series(hidden)[7:]).lengths.tolist() == [4, 0, 0, 4, 0]
