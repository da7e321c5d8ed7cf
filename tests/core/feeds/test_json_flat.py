"""The compiled reader of plain lines against Python's parser."""

import json

import numpy as np
import polars as pl
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from dpa_core.feeds import json_lines
from dpa_core.feeds.json_flat import plain_rows
from dpa_core.feeds.source import inspect_source

TRICKY_SCALARS = ["01", "-0", "-", "1.", ".5", "1e", "1E+5", "1e-05", "+1", "1.0.0", "nul", "truee"]
TEXT = st.text('ab|é"\\/\n \x7f', max_size=15)
SCALAR = st.none() | st.booleans() | st.integers() | st.floats() | TEXT
VALUE = SCALAR | st.lists(SCALAR, max_size=3) | st.dictionaries(st.just("b"), SCALAR)
LINE = st.builds(
    json.dumps,
    st.dictionaries(st.sampled_from(["a", "b", "ab", "", "é", "a.b", "*"]), VALUE, max_size=4),
    ensure_ascii=st.booleans(),
    separators=st.sampled_from([(",", ":"), (" , ", " : ")]),
)


@st.composite
def damaged(draw):
    line = draw(LINE)
    at = draw(st.integers(0, len(line)))
    return (
        line[:at]
        + draw(st.text('{}[]:,"\\-+.0e1nt \t\r\0', max_size=2))
        + line[at + draw(st.integers(0, 2)) :]
    )


def read(path):
    (chunk,) = json_lines.JsonLinesTable(inspect_source(path)).chunks()
    return {column.name: column.to_list() for column in chunk.rows}, chunk.numbers.to_list(), chunk.unparsed


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.lists(LINE | damaged(), max_size=8), st.sampled_from(["\n", "\r\n", "\r"]))
@example(['{"a": 1, "a": null}', '{"a": null, "a": 1}', '{"a": 1,}', '{"a": [1,]}', '{"a": 1}{"a": 2}'], "\n")
@example([f'{{"a": {scalar}}}' for scalar in TRICKY_SCALARS], "\n")
def test_plain_lines_read_as_the_full_parser_reads_them(tmp_path_factory, lines, end):
    path = tmp_path_factory.getbasetemp() / "lines.jsonl"
    path.write_bytes(end.join(['{"a": 0}', *lines]).encode())
    compiled = read(path)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_lines, "plain_rows", lambda lines: (pl.DataFrame(), np.zeros(len(lines), bool)))
        assert compiled == read(path)


def test_ordinary_lines_are_plain():
    wide = {f"k{n}": n for n in range(40)}
    lines = [
        rb'{"id": 1.10, "tags": ["a", null, "", 2], "url": "x\/\"y\"", "new": true, "no": null}',
        b'{"user": {"id": 1}}',
        json.dumps(wide).encode(),
    ]
    rows, plain = plain_rows([line + b"\n" for line in lines])
    assert plain.tolist() == [True, False, True]
    assert rows.row(0)[:6] == ("1.10", "a|2", 'x/"y"', "true", None, None)
    assert rows.select(*wide).row(1) == tuple(map(str, wide.values()))
