"""Reading one table's rows as one kind of event: each is left out, rejected or staged."""

from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

import polars as pl

from dpa_core.feeds.cleaning import Cleaner, Reading
from dpa_core.feeds.implied import iso_text, with_times_as_text
from dpa_core.feeds.rejects import Rejects
from dpa_core.feeds.source import Table
from dpa_core.feeds.staging import Staging

Progress = Callable[[str, float], None]
"""Is told the stage ("checking", "reading" or "storing") and the share of it that is done."""

_PREVIEW_ROWS = 5


class Intake:
    """Has read the whole table, once it is made."""

    def __init__(
        self, name: str, table: Table, reading: Reading, scratch: Path, rejects: Rejects, progress: Progress
    ) -> None:
        self._table = table
        self._cleaner = Cleaner(name, table, reading)
        self._columns: dict[str, None] = {}
        self.kind = reading.kind.name
        self.left_out: Counter[str] = Counter()
        self.preview = pl.DataFrame()
        self.staging = Staging(self.kind, scratch, self._good_rows(rejects, progress))

    def _good_rows(self, rejects: Rejects, progress: Progress) -> Iterator[pl.DataFrame]:
        if self._table.header:
            self._cleaner.check_header(self._table.header)
        for chunk in self._table.chunks():
            if len(chunk.numbers):
                self._columns |= dict.fromkeys(chunk.rows.columns)
            cleaned = self._cleaner.clean(self._cleaner.mapper.wanted(chunk, self.left_out))
            yield cleaned.events
            rejects.add(cleaned.bad_rows)
            if self.preview.is_empty():
                first = with_times_as_text(self.kind, cleaned.events.head(_PREVIEW_ROWS))
                self.preview = first.with_columns(iso_text("timestamp"))
            progress("reading", chunk.progress)

    def check_columns(self) -> None:
        """Where each row names its own columns, they are known only once all are read."""
        if self._columns and not self._table.header:
            self._cleaner.check_header(list(self._columns))

    @property
    def notes(self) -> list[str]:
        renamed = self._cleaner.mapper.renamed
        return [f"Column {old} is kept as {new}, as its name is taken." for old, new in renamed.items()]
