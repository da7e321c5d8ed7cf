"""Stored events back in the form that ingest reads."""

from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path
from typing import BinaryIO

import polars as pl
import pyarrow.parquet as pq

from dpa_core.errors import DpaError
from dpa_core.feeds.implied import iso_text
from dpa_core.feeds.kinds import CONTEXT, Kind
from dpa_core.store.batch_log import own_columns
from dpa_core.store.events import EventStore, Selection
from dpa_core.store.row_groups import schema_for

_MONEY = {"cost_micros": "cost", "value_micros": "value"}
_FORMULA, _NEGATIVE_NUMBER = r"^[=+\-@\t\r]", r"^-\d+(\.\d+)?$"

Writer = Callable[[Iterator[pl.DataFrame], BinaryIO], None]
"""Is given frames of one schema, at least one."""


def export(store: EventStore, kind: Kind, selection: Selection, write: Writer, file: BinaryIO) -> int:
    """Streams the events that no other event implies, in time order. Returns their number."""
    with store.database.read() as connection:
        stored = own_columns(connection, kind.name, selection.after_batch, selection.batch)
    names = {_MONEY.get(name, name): name for name in stored.union(kind.required(set())) - {"_key"}}
    order = dict.fromkeys([*kind.fields, *CONTEXT, *sorted(names)])
    columns = [_as_logged(names[name]).alias(name) for name in order if name in names]
    read, exported = [*names.values(), "_implied"], 0

    def frames() -> Iterator[pl.DataFrame]:
        nonlocal exported
        for chunk in chain([pl.DataFrame(schema=schema_for(read))], store.scan(kind.name, read, selection)):
            events = chunk.filter(~pl.col("_implied")).select(columns)
            exported += events.height
            yield events

    write(frames(), file)
    return exported


def _as_logged(name: str) -> pl.Expr:
    column = pl.col(name)
    if name in _MONEY:
        return column.cast(pl.Decimal(38, 6)) / 1_000_000
    if name == "timestamp":
        return column.cast(pl.Datetime("us", "UTC"))
    return column.cast(pl.Int8) if name == "clicked" else column


def write_csv(frames: Iterator[pl.DataFrame], file: BinaryIO) -> None:
    for number, events in enumerate(frames):
        if number == 0:
            header = pl.DataFrame([events.columns], events.columns, orient="row")
            file.write(without_formulas(header).write_csv(include_header=False).encode())
        rows = without_formulas(events).with_columns(iso_text("timestamp"))
        file.write(rows.write_csv(include_header=False).encode())  # Polars would hide a closed pipe's errno


def write_json_lines(frames: Iterator[pl.DataFrame], file: BinaryIO) -> None:
    for events in frames:
        events.with_columns(iso_text("timestamp")).write_ndjson(file)


def write_parquet(frames: Iterator[pl.DataFrame], file: BinaryIO) -> None:
    first = next(frames)
    with pq.ParquetWriter(file, first.to_arrow().schema) as writer:
        for events in chain([first], frames):
            if len(events):
                writer.write_table(events.to_arrow())


def without_formulas(table: pl.DataFrame) -> pl.DataFrame:
    """An apostrophe goes before text that a spreadsheet would run."""
    text = pl.col(pl.String)
    risky = text.str.contains(_FORMULA) & ~text.str.contains(_NEGATIVE_NUMBER)
    return table.with_columns(pl.when(risky).then(text.str.replace("^", "'")).otherwise(text).name.keep())


_WRITERS: dict[str, Writer] = {".csv": write_csv, ".jsonl": write_json_lines, ".parquet": write_parquet}


def writer_for(path: Path) -> Writer:
    if path.suffix.lower() not in _WRITERS:
        raise DpaError(f"{path} names no format. End it in one of: {', '.join(_WRITERS)}.")
    return _WRITERS[path.suffix.lower()]
