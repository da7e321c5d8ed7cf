"""JSON with one event in each object: JSON Lines, or an array."""

import json
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any

import numpy as np
import polars as pl

from dpa_core.feeds import source as limits
from dpa_core.feeds.json_flat import plain_rows
from dpa_core.feeds.json_values import (
    MAX_BLOCK_LINES,
    JsonObject,
    blocks_of_lines,
    distinct_members,
    has_whole_lines,
    json_objects,
    objects_on,
    too_deep,
)
from dpa_core.feeds.source import MAX_NESTING, Chunk, Source, UnparsedRow, check_width
from dpa_core.text import SEPARATOR

_BLOCK_CHARACTERS = 4 << 20  # parsed, they are Python objects of many times the size


class JsonLinesTable:
    """Nested objects become dotted columns, such as `user.id`."""

    header = None

    def __init__(self, source: Source) -> None:
        self._source = source

    def chunks(self) -> Iterator[Chunk]:
        columns: set[str] = set()
        blocks: list[Chunk] = []
        count = size = 0
        most_rows = min(limits.CHUNK_ROWS, MAX_BLOCK_LINES)
        read = self._blocks_of_lines if has_whole_lines(self._source) else self._blocks_of_objects
        for block in read(most_rows):
            columns.update(block.rows.columns)
            check_width(self._source.path, len(columns))
            rows = len(block.numbers) + len(block.unparsed)
            if blocks and (
                count + rows > limits.CHUNK_ROWS
                or (count + rows) * len(columns) > limits.CHUNK_CELLS
                or size >= limits.CHUNK_BYTES
            ):
                yield _together(blocks, blocks[-1].progress)
                blocks, count, size = [], 0, 0
            blocks.append(block)
            count += rows
            size += int(block.rows.estimated_size()) + sum(len(row.text) for row in block.unparsed)
        yield _together(blocks, 1.0)

    def _blocks_of_lines(self, most_rows: int) -> Iterator[Chunk]:
        for lines in blocks_of_lines(self._source, most_rows):
            rows, plain = plain_rows(lines.texts)
            block = Chunk(rows, pl.Series(lines.first_number + np.flatnonzero(plain)), (), lines.progress)
            others = self._parsed(objects_on(self._source, lines, np.flatnonzero(~plain).tolist()), 0.0)
            check_width(self._source.path, len({*rows.columns, *others.rows.columns}))
            yield _together([block, others], lines.progress)

    def _blocks_of_objects(self, most_rows: int) -> Iterator[Chunk]:
        objects: list[JsonObject] = []
        size = 0
        for each in json_objects(self._source):
            objects.append(each)
            size += len(each.text)
            if len(objects) == most_rows or size >= _BLOCK_CHARACTERS:
                yield self._parsed(objects, each.progress)
                objects, size = [], 0
        yield self._parsed(objects, 1.0)

    def _parsed(self, objects: Iterable[JsonObject], progress: float) -> Chunk:
        rows: dict[int, dict[str, str | None]] = {}
        unparsed: list[UnparsedRow] = []
        for each in objects:
            if (row := self._row(each)) is None:
                reason = "is not one JSON object with distinct keys; put one whole event on each line"
                unparsed.append(UnparsedRow(each.number, reason, each.text))
            else:
                rows[each.number] = row
        schema = dict.fromkeys(chain.from_iterable(rows.values()), pl.String)
        check_width(self._source.path, len(schema))
        frame = (
            pl.from_dicts(list(rows.values()), schema=schema) if schema else pl.DataFrame(height=len(rows))
        )
        return Chunk(frame, pl.Series(list(rows), dtype=pl.Int64), unparsed, progress)

    def _row(self, each: JsonObject) -> dict[str, str | None] | None:
        if each.members is None or {str, type(None)}.issuperset(map(type, each.members.values())):
            return each.members
        try:
            return _flatten(each.members, "", 1)
        except ValueError:  # a dotted key repeats a nested one
            return None
        except RecursionError as error:
            raise too_deep(self._source, each.number) from error


def _flatten(members: dict[str, Any], prefix: str, depth: int) -> dict[str, str | None]:
    cells: list[tuple[str, str | None]] = []
    for key, value in members.items():
        if isinstance(value, str):
            cells.append((prefix + key, value))
        elif isinstance(value, dict) and depth < MAX_NESTING:
            cells += _flatten(value, f"{prefix}{key}.", depth + 1).items()
        else:
            cells.append((prefix + key, _cell(value, depth)))
    return distinct_members(cells)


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


def _together(blocks: Sequence[Chunk], progress: float) -> Chunk:
    """With the rows in the order of their numbers."""
    filled = [block for block in blocks if len(block.numbers)]
    numbers = pl.concat([pl.Series(dtype=pl.Int64), *(block.numbers for block in filled)], rechunk=True)
    names = dict.fromkeys(name for block in filled for name in block.rows.columns)
    columns = {name: pl.concat([_column(block, name) for block in filled], rechunk=True) for name in names}
    rows = pl.DataFrame(columns or None, height=len(numbers))
    if not numbers.is_sorted():
        rows, numbers = rows[numbers.arg_sort()], numbers.sort()
    return Chunk(rows, numbers, [row for block in blocks for row in block.unparsed], progress)


def _column(block: Chunk, name: str) -> pl.Series:
    return block.rows[name] if name in block.rows else pl.Series(dtype=pl.String).clear(len(block.numbers))
