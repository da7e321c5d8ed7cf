"""A stored fit, with all that is logged of it, so that MLflow can be brought up to date at any time."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from uuid import uuid4

import polars as pl

from dpa_core.evaluation.held_out import HeldOut
from dpa_core.models.refit import AnyRefit, Fitted
from dpa_core.models.snapshot import Published
from dpa_core.store.files import FileStore
from dpa_core.store.ledger import Head
from dpa_core.store.records import from_json

_RECORD = "fit.json"
_SNAPSHOT = "snapshot"


@dataclass(frozen=True)
class FitRecord:
    catalog_version: int
    held_out: tuple[HeldOut, ...]
    metrics: Mapping[str, float]
    notes: Mapping[str, str]
    failed: Mapping[str, str]


def save_fit(files: FileStore, model: str, fitted: Fitted[Any], catalog_version: int) -> str:
    """Returns the checkpoint's name."""
    folder = f"checkpoints/{model}/{uuid4().hex[:12]}"
    with TemporaryDirectory(prefix="dpa-fit-") as scratch:
        fitted.snapshot.save(snapshot := Path(scratch, _SNAPSHOT))
        for path in list(snapshot.iterdir()):
            files.take(f"{folder}/{_SNAPSHOT}/{path.name}", path)
    for name, table in fitted.tables.items():
        with files.create(f"{folder}/{name}.parquet") as file:
            table.write_parquet(file)
    metrics = {name: float(value) for name, value in fitted.metrics.items()}
    record = FitRecord(catalog_version, fitted.held_out, metrics, fitted.notes, fitted.failed)
    with files.create(f"{folder}/{_RECORD}") as file:
        file.write(json.dumps(asdict(record)).encode())
    return folder


def describe_failures(failed: Mapping[str, str]) -> tuple[str, ...]:
    return tuple(
        f"The {part} step failed, and the other steps went on. {why}" for part, why in failed.items()
    )


def read_record(files: FileStore, head: Head) -> FitRecord | None:
    """None if the checkpoint is lost."""
    try:
        return from_json(FitRecord, json.loads(files.read(f"{head.checkpoint}/{_RECORD}")))
    except FileNotFoundError:
        return None


def read_snapshot(files: FileStore, refit: AnyRefit, head: Head) -> Published:
    with files.borrow(f"{head.checkpoint}/{_SNAPSHOT}/") as folder:
        return refit.snapshot_type.load(folder)


def read_tables(files: FileStore, head: Head) -> dict[str, pl.DataFrame]:
    paths = (Path(file.name) for file in files.walk(f"{head.checkpoint}"))
    tables = (path for path in paths if path.suffix == ".parquet" and path.parent.name != _SNAPSHOT)
    return {path.stem: pl.read_parquet(files.read(path.as_posix())) for path in tables}
