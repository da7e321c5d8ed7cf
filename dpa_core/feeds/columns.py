"""From a file's columns to ours: header spellings, and a mapping's columns, constants and values."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from functools import lru_cache

import polars as pl

from dpa_core.errors import DpaError
from dpa_core.feeds.kinds import FIELDS
from dpa_core.feeds.mapping import Mapping
from dpa_core.feeds.source import MAX_CELL_CHARACTERS, MAX_COLUMNS, Chunk
from dpa_core.store.row_groups import TYPED_COLUMNS
from dpa_core.text import as_text
from dpa_core.views import Views

_RESERVED = frozenset({*TYPED_COLUMNS, "_row", "_identity"} - FIELDS)
_LISTED_COLUMNS = 40


@lru_cache(maxsize=4 * MAX_COLUMNS)
def spelling_free(name: str) -> str:
    """`Advertiser ID`, `advertiserId` and `advertiser_id` all give the same."""
    return re.sub(r"(?<=.)[\s_-]+", "", name.strip()).casefold()


_FIELD_BY_SPELLING = {spelling_free(field): field for field in FIELDS}


def _our_name(name: str) -> str:
    return _FIELD_BY_SPELLING.get(spelling_free(name), name.strip())


class ColumnMapper:
    """A column whose name is reserved, or is filled by the mapping, is kept as NAME_raw."""

    def __init__(self, source: str, mapping: Mapping, reserved: Collection[str] = ()) -> None:
        self._source = source
        self._reserved = _RESERVED.union(reserved)
        self._is_dropped = mapping.drops
        self._columns = {_our_name(ours): theirs for ours, theirs in mapping.columns.items()}
        self._constants = {_our_name(ours): value for ours, value in mapping.constants.items()}
        self._values = {_our_name(ours): values for ours, values in mapping.values.items()}
        self._filled = {*self._columns, *self._constants}
        if taken := sorted(filter(self._is_reserved, self._filled)):
            raise DpaError(f"The mapping fills {taken[0]}, a name that dpa keeps for itself. Choose another.")
        self._row_rules = [
            (rule, name, patterns)
            for rule, table in (("skip", mapping.skip), ("only", mapping.only))
            for name, patterns in table.items()
        ]
        self.renamed: dict[str, str] = {}

    def names(self, header: Sequence[str]) -> set[str]:
        """The columns that a file with this header has after mapping."""
        return {*self._sources(header), *self._constants}

    def check(self, header: Sequence[str], required: Iterable[str]) -> None:
        names = self.names(header)
        more = f" and {len(header) - _LISTED_COLUMNS} more" if len(header) > _LISTED_COLUMNS else ""
        has = f"Its columns are: {', '.join(name[:60] for name in header[:_LISTED_COLUMNS])}{more}."
        for ours, theirs in self._columns.items():
            if ours not in names:
                raise DpaError(
                    f"{self._source} has no column {theirs!r} for columns.{ours} in the mapping. {has}"
                )
        for ours in self._values:
            if ours not in names:
                raise DpaError(
                    f"{self._source} has no column for values.{ours} in the mapping, which takes the name "
                    f"that a column has after [columns]. {has}"
                )
        for rule, name, _ in self._row_rules:
            if self._tested(header, name) is None:
                raise DpaError(f"{self._source} has no column for {rule}.{name} in the mapping. {has}")
        if missing := [name for name in required if name not in names]:
            option = ", or give --advertiser" if "advertiser_id" in missing else ""
            raise DpaError(
                f"{self._source} has no column for {', '.join(missing)}. {has} Name the right one under "
                f"[columns] in a mapping file{option}."
            )

    def wanted(self, chunk: Chunk, left_out: Counter[str] | None = None) -> Chunk:
        """The rows that the mapping's [skip] and [only] let through. `left_out` counts the others by rule."""
        for rule, name, patterns in self._row_rules:
            theirs = self._tested(chunk.rows.columns, name)
            cells = chunk.rows[theirs] if theirs else pl.repeat("", len(chunk.numbers), eager=True)
            kept = _matches(self._text(name, cells, chunk.numbers), patterns) == (rule == "only")
            if not kept.all():
                if left_out is not None:
                    left_out[f"by {rule}.{name}"] += int((~kept).sum())
                chunk = replace(chunk, rows=chunk.rows.filter(kept), numbers=chunk.numbers.filter(kept))
        return chunk

    def apply(
        self, chunk: Chunk, keep_times: Collection[str] = (), only: Collection[str] | None = None
    ) -> pl.DataFrame:
        """Text columns under our names. Those in `keep_times` stay times if that is their type."""
        columns = {}
        for ours, theirs in self._sources(chunk.rows.columns).items():
            if only is not None and ours not in only:
                continue
            column = chunk.rows[theirs].alias("cell")
            if not (ours in keep_times and column.dtype in (pl.Datetime, pl.Date)):
                column = _translate(self._text(theirs, column, chunk.numbers), self._values.get(ours, {}))
            columns[ours] = column
        for ours, value in self._constants.items():
            if only is None or ours in only:
                columns[ours] = pl.repeat(value or None, len(chunk.numbers), dtype=pl.String, eager=True)
        return pl.DataFrame(columns or None, height=len(chunk.numbers))

    def _sources(self, header: Sequence[str]) -> dict[str, str]:
        """Our name -> the file's."""
        named = {name.strip(): name for name in header}
        spelled = {spelling_free(name): name for name in header}
        sources = {}
        for ours, theirs in self._columns.items():
            if (found := named.get(theirs.strip(), spelled.get(spelling_free(theirs)))) is not None:
                sources[ours] = found
        mapped = set(sources.values())
        for theirs in header:
            name = theirs.strip()
            if theirs in mapped or not name or self._is_dropped(name):
                continue
            ours = name if _our_name(name) in named else _our_name(name)
            if self._is_reserved(ours) or ours in self._filled:
                ours = self.renamed[name] = f"{ours}_raw"
            if ours in sources or ours in self._filled:
                raise DpaError(
                    f"{self._source}: the columns {sources.get(ours, ours)!r} and {theirs!r} would both be "
                    f"{ours}. Rename one under [columns] in a mapping file, or drop it."
                )
            sources[ours] = theirs
        return sources

    def _tested(self, header: Sequence[str], name: str) -> str | None:
        """The file's column that a rule names, in the file's words or in ours."""
        spelled = {spelling_free(theirs): theirs for theirs in header}
        return spelled.get(spelling_free(name)) or self._sources(header).get(_our_name(name))

    def _is_reserved(self, name: str) -> bool:
        """Polars takes `*` and `^...$` for patterns of names."""
        return name in self._reserved or bool(re.fullmatch(r"\*|\^.*\$", name, re.DOTALL))

    def _text(self, name: str, column: pl.Series, numbers: pl.Series) -> pl.Series:
        try:
            text = as_text(column)
        except pl.exceptions.PolarsError as error:
            raise DpaError(
                f"{self._source}: column {name!r} holds {column.dtype}, which has no form as text. "
                "List it under `drop` in a mapping file."
            ) from error
        if Views.of(text).lengths.max(initial=0) > MAX_CELL_CHARACTERS:
            overlong = numbers.filter(text.str.len_chars() > MAX_CELL_CHARACTERS)
            if len(overlong):
                raise DpaError(
                    f"{self._source}: row {overlong[0]}, column {name!r} is longer than "
                    f"{MAX_CELL_CHARACTERS:,} characters, the limit. Shorten it, or drop the column."
                )
        return text


def _matches(text: pl.Series, patterns: Sequence[str]) -> pl.Series:
    """In any case. `*` is any text, `?` is one character, and the empty pattern is a blank."""
    globs = (pl.escape_regex(each).replace(r"\*", ".*").replace(r"\?", ".") for each in patterns)
    return text.fill_null("").str.contains(f"(?is)^(?:{'|'.join(globs)})$")


def _translate(text: pl.Series, values: dict[str, str]) -> pl.Series:
    if not values:
        return text
    return text.replace([theirs or None for theirs in values], [ours or None for ours in values.values()])
