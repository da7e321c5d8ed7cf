"""What can be wrong with a cell."""

from dataclasses import dataclass

import polars as pl


@dataclass(frozen=True)
class Parsed:
    values: pl.Series
    faults: dict[str, pl.Series]
    """Each reason, with its remedy, and the rows that it applies to. A row's first reason counts."""


@dataclass(frozen=True)
class BadRow:
    row: int
    column: str | None
    """None when the row could not be split into cells."""
    value: str | None
    reason: str
    cells: dict[str, object] | None
    """The row as the file has it."""

    @property
    def cause(self) -> str:
        return f"{self.column or 'the row'} {self.reason}"

    def describe(self) -> str:
        reads = f" (it reads {self.value[:120]!r})" if self.value else ""
        return f"row {self.row}{reads}: {self.cause}"
