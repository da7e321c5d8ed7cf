"""From a file's rows to events in their stored form, with bad rows set apart."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from heapq import merge

import polars as pl
import polars.selectors as cs

from dpa_core.feeds.columns import ColumnMapper, spelling_free
from dpa_core.feeds.currencies import CODES, SIGNS
from dpa_core.feeds.faults import BadRow, Parsed
from dpa_core.feeds.kinds import ACTIONS, CONTEXT, PRODUCT, Kind
from dpa_core.feeds.mapping import Mapping
from dpa_core.feeds.money import MoneyReader
from dpa_core.feeds.source import Chunk, Table
from dpa_core.feeds.times import TimeReader
from dpa_core.views import Views

ROUNDED_ID = r"^[0-9]([.,][0-9]+)?[Ee]\+[0-9]{2}$"

_TIMES = ("timestamp", "converted_at")
_MONEY = ("cost", "value")
_CURRENCY_COLUMNS = ("currency", "currencycode")
_FLAGS = dict.fromkeys(("1", "true", "t", "yes", "y"), True) | dict.fromkeys(
    ("0", "false", "f", "no", "n"), False
)

_Fault = tuple[str, str, pl.Series]
"""A column, a reason, and the rows that it applies to."""


@dataclass(frozen=True)
class Reading:
    """How to read one file."""

    kind: Kind
    mapping: Mapping
    advertiser: str | None = None
    currency: str = "USD"

    @property
    def sole_advertiser(self) -> str | None:
        """The one that the whole file is loaded for, if any."""
        return self.advertiser or self.mapping.constants.get("advertiser_id")


@dataclass(frozen=True)
class Cleaned:
    events: pl.DataFrame
    """The good rows. `converted_at` is in microseconds."""
    bad_rows: Iterator[BadRow]


class Cleaner:
    def __init__(self, source: str, table: Table, reading: Reading) -> None:
        self._table = table
        self._kind = kind = reading.kind
        self._advertiser, self._currency = reading.advertiser, reading.currency
        self._time_fields = [name for name in _TIMES if name in kind.fields]
        self._money_fields = [name for name in _MONEY if name in kind.fields]
        self.mapper = ColumnMapper(source, reading.mapping, reserved={"clicked"} - set(kind.fields))
        self._times = TimeReader(reading.mapping.time, lambda: self._whole_columns(self._time_fields))
        self._money = MoneyReader(reading.currency, lambda: self._whole_columns(self._money_fields))

    def check_header(self, header: Sequence[str]) -> None:
        required = self._kind.required(self.mapper.names(header))
        self.mapper.check(
            header, [name for name in required if name != "advertiser_id" or not self._advertiser]
        )

    def clean(self, chunk: Chunk) -> Cleaned:
        rows = self.mapper.apply(chunk, keep_times=self._time_fields)
        absent = [name for name in self._kind.required(set()) if name not in rows]
        rows = rows.with_columns(pl.lit(None, pl.String).alias(name) for name in absent)
        parsed = self._parse(rows)
        events = rows.with_columns(**{name: each.values for name, each in parsed.items()})
        faults = [
            *self._missing(events.with_columns(rows["timestamp"], *rows.select(self._kind.also_required))),
            *((name, *fault) for name, each in parsed.items() for fault in each.faults.items()),
            *self._foreign_amounts(rows),
            *_rounded_ids(events, self._kind),
        ]
        if "converted_at" in parsed:
            early = events["converted_at"] < events["timestamp"]
            faults.append(("converted_at", "is before the click; check both times and their zones", early))
        events = events.rename({name: f"{name}_micros" for name in self._money_fields}, strict=False)
        faults = [fault for fault in faults if fault[2].any()]
        if not faults:
            return Cleaned(events, _unparsed(chunk))
        first = pl.select(
            pl.coalesce(pl.when(fault[2]).then(n) for n, fault in enumerate(faults))
        ).to_series()
        bad_rows = merge(_unparsed(chunk), _bad_rows(chunk, rows, faults, first), key=lambda bad: bad.row)
        return Cleaned(events.filter(first.is_null()), iter(bad_rows))

    def _parse(self, rows: pl.DataFrame) -> dict[str, Parsed]:
        readers: dict[str, Callable[[pl.Series], Parsed]] = {
            **dict.fromkeys(self._time_fields, self._times.read),
            **dict.fromkeys(self._money_fields, self._money.read),
            "clicked": _read_flag,
            "dpa_type": lambda text: Parsed(_snake_case(text), {}),
        }
        if "action" in self._kind.fields:
            readers["action"] = _read_action
        if self._advertiser:
            readers["advertiser_id"] = self._read_advertiser
        return {name: read(rows[name]) for name, read in readers.items() if name in rows}

    def _read_advertiser(self, text: pl.Series) -> Parsed:
        reason = f"is not {self._advertiser}, which the file is loaded for; leave --advertiser out"
        return Parsed(text.fill_null(self._advertiser), {reason: text != self._advertiser})

    def _missing(self, rows: pl.DataFrame) -> Iterator[_Fault]:
        pointer = self._kind.pointer
        for name in self._kind.required(set()):
            if name in PRODUCT and pointer and pointer in rows:
                reason = f"is missing, and so is {pointer}; fill in one of them"
                yield name, reason, rows[name].is_null() & rows[pointer].is_null()
            else:
                yield name, "is missing; fill it in", rows[name].is_null()

    def _foreign_amounts(self, rows: pl.DataFrame) -> Iterator[_Fault]:
        amounts = [name for name in self._money_fields if name in rows]
        for column in rows:
            if amounts and spelling_free(column.name) in _CURRENCY_COLUMNS:
                reason = (
                    f"is not {self._currency}, the workspace's currency; convert the amounts, or `drop` this "
                    f"column or {' and '.join(amounts)} in a mapping file"
                )
                signs = (sign.upper() for sign, codes in SIGNS.items() if self._currency not in codes)
                foreign = column.str.to_uppercase().is_in([*{*CODES, *signs} - {self._currency}])
                has_amount = rows.select(pl.any_horizontal(pl.col(amounts).is_not_null())).to_series()
                yield column.name, reason, foreign & has_amount

    def _whole_columns(self, names: Sequence[str]) -> Iterator[pl.Series]:
        """For each chunk of the file, the text of these columns as one series."""
        for chunk in self._table.chunks():
            rows = self.mapper.apply(self.mapper.wanted(chunk), keep_times=self._time_fields, only=names)
            if columns := [column for column in rows if column.dtype == pl.String]:
                yield pl.concat(columns)


def _read_flag(text: pl.Series) -> Parsed:
    flags = text == "1"
    if (flags | (text == "0")).all():
        return Parsed(flags, {})
    flags = text.str.to_lowercase().replace_strict(_FLAGS, default=None, return_dtype=pl.Boolean)
    reason = "is not 0 or 1; translate other values under [values.clicked] in a mapping file"
    return Parsed(flags, {reason: flags.is_null() & text.is_not_null()})


def _read_action(text: pl.Series) -> Parsed:
    actions = _snake_case(text)
    reason = (
        f"is none of {', '.join(ACTIONS)}; translate other values under [values.action] in a mapping file"
    )
    return Parsed(actions, {reason: ~actions.is_in(ACTIONS)})


def _snake_case(text: pl.Series) -> pl.Series:
    distinct = text.drop_nulls().unique()
    words = distinct.str.replace_all(r"([a-z])([A-Z])", "${1}_${2}").str.replace_all(r"[\s_-]+", "_")
    return text.replace(distinct, words.str.to_lowercase())


def _rounded_ids(events: pl.DataFrame, kind: Kind) -> Iterator[_Fault]:
    """Such ids would merge different events or products."""
    reason = "was rounded by a spreadsheet; export the column as text"
    for name in events.columns:
        if (
            name.endswith("_id")
            and name in (*kind.fields, *CONTEXT)
            and ord("+") in Views.of(events[name]).from_end(3)
        ):
            yield name, reason, events[name].str.contains(ROUNDED_ID)


def _unparsed(chunk: Chunk) -> Iterator[BadRow]:
    return (BadRow(row.number, None, row.text, row.reason, None) for row in chunk.unparsed)


def _bad_rows(chunk: Chunk, mapped: pl.DataFrame, faults: list[_Fault], first: pl.Series) -> Iterator[BadRow]:
    bad = first.is_not_null()
    for number, fault, ours, theirs in zip(
        chunk.numbers.filter(bad),
        first.filter(bad),
        _printable(mapped.filter(bad)),
        _printable(chunk.rows.filter(bad)),
        strict=True,
    ):
        column, reason, _ = faults[fault]
        yield BadRow(number, column, None if ours[column] is None else str(ours[column]), reason, theirs)


def _printable(rows: pl.DataFrame) -> Iterator[dict[str, object]]:
    """Python's own times begin at the year 1."""
    return rows.with_columns((cs.datetime() | cs.date()).cast(pl.String, strict=False)).iter_rows(named=True)
