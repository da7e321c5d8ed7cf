"""From raw columns to feature values. Training, `dpa score` and the MLflow model all pass through here.

A feature with no entry in `FEATURES` is the column of that name, as it is.
"""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache

import polars as pl

from dpa_core.distinct import distinct_rows
from dpa_core.features.bins import COUNT_BINS, HOUR_BINS
from dpa_core.features.devices import are_mobile

_OLDEST_AGE = 120
_TECHNOLOGY = ("device", "os", "browser", "carrier")


@dataclass(frozen=True)
class Feature:
    clean: Callable[[pl.Expr], pl.Expr] | None = None
    """Normalises the feature's own column."""
    parts: tuple[str, ...] = ()
    compose: Callable[[], pl.Expr] | None = None
    """Builds the feature from `parts`, for rows that do not have it ready-made."""


def _age_band(cell: pl.Expr) -> pl.Expr:
    years = cell.cast(pl.Float64, strict=False)
    first = (years // 5 * 5).cast(pl.Int32, strict=False)
    band = cell.str.replace_all(r"\s", "").str.replace("–|to", "-")
    return (
        pl.when(years.is_between(1, _OLDEST_AGE))  # logs write 0 for unknown
        .then(pl.format("{}-{}", first, first + 4))
        .when(band.str.contains(r"^(\d+-\d+|\d+\+|<\d+)$"))
        .then(band)
    )


def _gender(cell: pl.Expr) -> pl.Expr:
    spellings = {"f": "female", "female": "female", "m": "male", "male": "male"}
    return cell.str.to_lowercase().replace_strict(spellings, default=None, return_dtype=pl.String)


def _dpa_type_experiment() -> pl.Expr:
    return pl.concat_str("dpa_type", "experiment_id", separator="/", ignore_nulls=True)


def _slot_device() -> pl.Expr:
    kind = are_mobile(pl.col("device")).replace_strict({True: "mobile", False: "other"}, default=None)
    return pl.concat_str("slot" + pl.col("slot"), kind, separator="_", ignore_nulls=True)


def _techno_segments() -> pl.Expr:
    return pl.concat_str(
        [f"{name}=" + pl.col(name) for name in _TECHNOLOGY], separator="|", ignore_nulls=True
    )


FEATURES = {
    "age": Feature(_age_band),
    "gender": Feature(_gender),
    "dpa_type": Feature(lambda cell: cell.str.to_lowercase().str.replace_all(r"[\s-]+", "_")),
    "impression_history": Feature(COUNT_BINS.label_cells),
    "frequency": Feature(COUNT_BINS.label_cells),
    "recency": Feature(HOUR_BINS.label_cells),
    "dpa_type_experiment_id": Feature(parts=("dpa_type", "experiment_id"), compose=_dpa_type_experiment),
    "slot_device": Feature(parts=("slot", "device"), compose=_slot_device),
    "techno_segments": Feature(parts=_TECHNOLOGY, compose=_techno_segments),
}


def source_columns(features: Iterable[str]) -> list[str]:
    """The raw columns that these features read."""
    return list(dict.fromkeys(c for name in features for c in (name, *FEATURES.get(name, Feature()).parts)))


def is_logged(feature: str, columns: Collection[str]) -> bool:
    return any(column in columns for column in source_columns([feature]))


def prepare(raw: pl.DataFrame, features: Collection[str]) -> pl.DataFrame:
    """The features' values, from text columns. An absent column is missing."""
    if not features:
        return pl.DataFrame(height=raw.height)
    return pl.DataFrame([_values(raw, name) for name in features])


def prepare_one(raw: Mapping[str, str], name: str) -> str | None:
    """`prepare` for one row and one feature. Only a feature with a definition costs anything, and once."""
    feature = FEATURES.get(name)
    if feature is None:
        return raw.get(name)
    return _remembered(name, raw.get(name), *map(raw.get, feature.parts))


@lru_cache(maxsize=2**14)
def _remembered(name: str, *cells: str | None) -> str | None:
    raw = pl.DataFrame([cells], dict.fromkeys(source_columns([name]), pl.String), orient="row")
    value: str | None = _values(raw, name)[0]
    return value


def _values(raw: pl.DataFrame, name: str) -> pl.Series:
    """A definition runs once for each distinct row of the columns that it reads."""
    feature, columns = FEATURES.get(name, Feature()), source_columns([name])
    present = [column for column in columns if column in raw]
    if not present:
        return pl.repeat(None, raw.height, dtype=pl.String, eager=True).alias(name)
    if name in raw and not feature.clean and not (feature.compose and raw[name].has_nulls()):
        return raw[name]
    cells, places = distinct_rows(raw[present])
    cells = cells.with_columns(_cleaned(column, column in present) for column in columns)
    if feature.compose:
        cells = cells.select(pl.coalesce(name, feature.compose().replace("", None)))
    return cells[name].gather(places)


def _cleaned(column: str, present: bool) -> pl.Expr:
    cell = pl.col(column) if present else pl.lit(None, pl.String)
    clean = FEATURES.get(column, Feature()).clean
    return (clean(cell) if clean and present else cell).alias(column)
