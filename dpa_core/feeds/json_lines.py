"""JSON Lines."""

import json
from collections.abc import Iterator
from itertools import chain
from typing import Any

import polars as pl

from dpa_core.errors import DpaError
from dpa_core.feeds import source as limits
from dpa_core.feeds.source import MAX_NESTING, Chunk, Source, UnparsedRow, check_width
from dpa_core.text import SEPARATOR

_CHUNK_CELLS = 2_000_000  # these cells are Python objects, several times the size of Arrow's


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        raise ValueError("a key is repeated")
    return members


def _constant(name: str) -> str | None:
    return None if name == "NaN" else name


# Numbers stay text. The columnar JSON readers pass them through floats, and fail a block for one bad line.
_decode = json.JSONDecoder(
    parse_int=str, parse_float=str, parse_constant=_constant, object_pairs_hook=_object
).decode


class JsonLinesTable:
    """Nested objects become dotted columns, such as `user.id`."""

    header = None

    def __init__(self, source: Source) -> None:
        self._source = source

    def chunks(self) -> Iterator[Chunk]:
        columns: set[str] = set()
        rows: dict[int, dict[str, str | None]] = {}
        unparsed: list[UnparsedRow] = []
        size = 0
        with self._source.open_text() as file:
            for number, line in enumerate(file, 1):
                if line.isspace():
                    continue
                try:
                    rows[number] = row = self._parse(number, line)
                    columns.update(row)
                    check_width(self._source.path, len(columns))
                except ValueError:
                    reason = "is not one JSON object with distinct keys; put one whole event on each line"
                    unparsed.append(UnparsedRow(number, reason, line.rstrip()))
                size += len(line)
                count = len(rows) + len(unparsed)
                if (
                    count >= limits.CHUNK_ROWS
                    or count * len(columns) >= _CHUNK_CELLS
                    or size >= limits.CHUNK_BYTES
                ):
                    yield _chunk(rows, unparsed, number / self._source.lines)
                    rows, unparsed, size = {}, [], 0
        yield _chunk(rows, unparsed, 1.0)

    def _parse(self, number: int, line: str) -> dict[str, str | None]:
        try:
            row = _decode(line)
            if not isinstance(row, dict):
                raise ValueError("not an object")
            if "\\u" in line:
                json.dumps(row, ensure_ascii=False).encode()  # fails on half a surrogate pair
            return row if {str, type(None)}.issuperset(map(type, row.values())) else _flatten(row, "", 1)
        except RecursionError as error:
            raise DpaError(
                f"{self._source.path}: line {number} nests deeper than {MAX_NESTING} levels, the limit. "
                "Flatten the events."
            ) from error


def _flatten(members: dict[str, Any], prefix: str, depth: int) -> dict[str, str | None]:
    cells: list[tuple[str, str | None]] = []
    for key, value in members.items():
        if isinstance(value, str):
            cells.append((prefix + key, value))
        elif isinstance(value, dict) and depth < MAX_NESTING:
            cells += _flatten(value, f"{prefix}{key}.", depth + 1).items()
        else:
            cells.append((prefix + key, _cell(value, depth)))
    return _object(cells)


def _cell(value: Any, depth: int) -> str | None:
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, bool):
        return "true" if value else "false"
    if depth >= MAX_NESTING:
        raise RecursionError
    if isinstance(value, dict):
        return json.dumps(_flatten(value, "", depth + 1), sort_keys=True, ensure_ascii=False)
    return SEPARATOR.join(filter(None, (_cell(item, depth + 1) for item in value)))


def _chunk(rows: dict[int, dict[str, str | None]], unparsed: list[UnparsedRow], progress: float) -> Chunk:
    # A frame with no columns has no rows, and `{}` is a row.
    schema = dict.fromkeys(chain.from_iterable(rows.values()), pl.String) or {"": pl.String}
    frame = pl.from_dicts(list(rows.values()), schema=schema)
    return Chunk(frame, pl.Series(list(rows), dtype=pl.Int64), unparsed, progress)
