"""Plain lines of JSON, read as columns by a compiled loop.

A line is plain if it is one object with distinct keys, whose values are scalars or lists of them, and it has
no `\\u`. All others, broken ones included, are left for the full parser, which says what is wrong.
"""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np
import polars as pl
import pyarrow as pa
from numba import njit
from numpy.typing import NDArray

from dpa_core.feeds.source import MAX_COLUMNS, MAX_LINE_BYTES
from dpa_core.text import SEPARATOR
from dpa_core.views import Bytes, inlined

_Numbers = NDArray[np.int64]

_STOP = 0
"""What a reader gives for text that is not plain. The byte there is NUL, so later readers stop too."""
_ABSENT, _NULL = 0, 1
"""The first two values. Both are null, but a key that is there makes a column."""

_QUOTE, _BACKSLASH, _SPACE, _SEPARATOR = f'"\\ {SEPARATOR}'.encode()
_OBJECT, _OBJECT_END, _LIST, _LIST_END, _COLON, _COMMA = b"{}[]:,"
_MINUS, _PLUS, _POINT, _ZERO, _NINE = b"-+.09"
_EXPONENTS, _LINE_ENDS = tuple(b"eE"), tuple(b"\r\n")
_TRUE, _FALSE, _NULL_WORD = (np.frombuffer(word, np.uint8) for word in (b"true", b"false", b"null"))
_ESCAPED = np.zeros(256, np.uint8)
_ESCAPED[list(b'"\\/bfnrt')] = list(b'"\\/\b\f\n\r\t')


def plain_rows(lines: Sequence[bytes]) -> tuple[pl.DataFrame, NDArray[np.bool_]]:
    """Takes lines of UTF-8 with their ends. Gives the rows of the plain ones, and which those are."""
    text = b"".join([b"\0", *lines, b"\0"])
    starts = np.fromiter(accumulate(map(len, lines), initial=1), np.int64)
    plain, keys, cells, ends, data = _read_lines(np.frombuffer(text, np.uint8), starts)
    present = pa.py_buffer(np.packbits(np.arange(len(ends) - 1) > _NULL, bitorder="little"))
    parts = [present, pa.py_buffer(ends), pa.py_buffer(data)]
    values = pl.Series(pa.Array.from_buffers(pa.large_string(), len(ends) - 1, parts))
    cells = cells[:, plain]
    values, rows = values.gather(cells.ravel()), cells.shape[1]
    columns = {
        text[start:end].decode(): values.slice(key * rows, rows)
        for key, (start, end) in enumerate(keys)
        if cells[key].any()
    }
    return pl.DataFrame(columns), plain


@njit(cache=True, nogil=True)
def _read_lines(
    text: Bytes, starts: _Numbers
) -> tuple[NDArray[np.bool_], _Numbers, NDArray[np.uint32], _Numbers, Bytes]:
    """Which lines are plain, each key's place in the text, each cell's value by number, and the values."""
    plain = np.zeros(len(starts) - 1, np.bool_)
    keys, known = np.empty((MAX_COLUMNS, 2), np.int64), 0
    cells = np.zeros((16, len(plain)), np.uint32)
    ends, count = np.empty(len(text) // 4 + 4, np.int64), _NULL + 1
    ends[: count + 1] = 0
    data = np.empty_like(text)
    for line in range(len(plain)):
        at = _after(text, _skip_spaces(text, starts[line]), _OBJECT)
        key, more = -1, starts[line + 1] - starts[line] <= MAX_LINE_BYTES
        while more:
            end = _key_end(text, at)
            key = _find_key(text, at + 1, end, keys, known, key + 1)
            if end == _STOP or key == MAX_COLUMNS:
                break
            if key == len(cells):
                cells = np.vstack((cells, np.zeros_like(cells)))
            if key == known:
                keys[key, 0], keys[key, 1], known = at + 1, end, known + 1
            at = _after(text, _skip_spaces(text, end + 1), _COLON)
            is_null = text[at] == _NULL_WORD[0]
            at, ends[count + 1] = _read_value(text, at, data, ends[count])
            if at == _STOP or cells[key, line] != _ABSENT:
                break
            cells[key, line], count = _NULL if is_null else count, count + 1
            more = text[at] == _COMMA
            at = _after(text, at, _COMMA if more else _OBJECT_END)
            plain[line] = not more and at != _STOP and (at == starts[line + 1] or text[at] in _LINE_ENDS)
    return plain, keys[:known], cells[:known], ends[: count + 1], data


@inlined
def _skip_spaces(text: Bytes, at: int) -> int:
    while text[at] == _SPACE:
        at += 1
    return at


@inlined
def _after(text: Bytes, at: int, sign: int) -> int:
    return _skip_spaces(text, at + 1) if text[at] == sign else _STOP


@inlined
def _key_end(text: Bytes, at: int) -> int:
    """Where its closing quote is."""
    if text[at] != _QUOTE:
        return _STOP
    at += 1
    while text[at] >= _SPACE and text[at] != _QUOTE and text[at] != _BACKSLASH:
        at += 1
    return at if text[at] == _QUOTE else _STOP


@inlined
def _find_key(text: Bytes, start: int, end: int, keys: _Numbers, known: int, likeliest: int) -> int:
    """Gives `known` for a new one."""
    for step in range(known):
        key = likeliest + step - (known if likeliest + step >= known else 0)
        if keys[key, 1] - keys[key, 0] == end - start:
            same = True
            for place in range(end - start):
                same &= text[start + place] == text[keys[key, 0] + place]
            if same:
                return key
    return known


@inlined
def _read_value(text: Bytes, at: int, data: Bytes, size: int) -> tuple[int, int]:
    """Adds its text to the `size` bytes of `data`. Gives the place of what follows, and the new size."""
    if text[at] != _LIST:
        return _read_scalar(text, at, data, size)
    at, start = _skip_spaces(text, at + 1), size
    more = text[at] != _LIST_END
    while more:
        data[size] = _SEPARATOR
        item = size + (size > start)
        at, end = _read_scalar(text, at, data, item)
        size = end if end > item else size
        more = text[at] == _COMMA
        at = _skip_spaces(text, at + 1) if more else at
    return _after(text, at, _LIST_END), size


@inlined
def _read_scalar(text: Bytes, at: int, data: Bytes, size: int) -> tuple[int, int]:
    if text[at] == _QUOTE:
        return _read_string(text, at + 1, data, size)
    if text[at] == _NULL_WORD[0]:
        return _skip_spaces(text, _word_end(text, at, _NULL_WORD)), size
    end = max(_number_end(text, at), _word_end(text, at, _TRUE), _word_end(text, at, _FALSE))
    for place in range(at, end):
        data[size] = text[place]
        size += 1
    return _skip_spaces(text, end), size


@inlined
def _read_string(text: Bytes, at: int, data: Bytes, size: int) -> tuple[int, int]:
    while text[at] >= _SPACE and text[at] != _QUOTE:
        data[size] = text[at]
        if text[at] == _BACKSLASH:
            at += 1
            data[size] = _ESCAPED[text[at]]
            if not data[size]:
                return _STOP, size
        at, size = at + 1, size + 1
    return _after(text, at, _QUOTE), size


@inlined
def _word_end(text: Bytes, at: int, word: Bytes) -> int:
    for place in range(len(word)):
        if text[at + place] != word[place]:
            return _STOP
    return at + len(word)


@inlined
def _number_end(text: Bytes, at: int) -> int:
    at += text[at] == _MINUS
    at = at + 1 if text[at] == _ZERO else _digits_end(text, at)
    if text[at] == _POINT:
        at = _digits_end(text, at + 1)
    if text[at] in _EXPONENTS:
        at = _digits_end(text, at + 1 + (text[at + 1] in (_PLUS, _MINUS)))
    return at


@inlined
def _digits_end(text: Bytes, at: int) -> int:
    end = at
    while _ZERO <= text[end] <= _NINE:
        end += 1
    return end if end > at else _STOP
