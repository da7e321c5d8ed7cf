"""Everything that training carries from one step to the next, beside the chain's position."""

import json
from dataclasses import dataclass, field
from typing import Self

import polars as pl

from dpa_core.models.delays import Delays
from dpa_core.models.lags import Lags
from dpa_core.offset.model import OffsetModel
from dpa_core.offset.settings import OffsetSettings
from dpa_core.store.files import FileStore
from dpa_core.store.records import from_json, to_json

_MODEL = "model.npz"
_DELAYS = "delays.json"
_TRENDS = "trends.parquet"
_LAGS = "lags.parquet"


@dataclass
class Checkpoint:
    model: OffsetModel
    delays: Delays = field(default_factory=Delays)
    trends: pl.DataFrame | None = None
    """The lookalike model's products, with their `popularity` and `last_day`."""
    lags: Lags | None = None
    """The conversion model's delays, by advertiser."""
    notes: dict[str, int | str] = field(default_factory=dict)
    """What the latest step wants on record, such as how many events it dropped. Not saved."""

    def evict(self, before_day: int) -> None:
        self.model.evict(before_day)
        if self.trends is not None:
            self.trends = self.trends.filter(pl.col("last_day") >= before_day)

    def save(self, files: FileStore, folder: str) -> None:
        with files.create(f"{folder}/{_MODEL}") as file:
            self.model.save(file)
        with files.create(f"{folder}/{_DELAYS}") as file:
            file.write(json.dumps(to_json(self.delays)).encode())
        if self.trends is not None:
            with files.create(f"{folder}/{_TRENDS}") as file:
                self.trends.write_parquet(file)
        if self.lags:
            with files.create(f"{folder}/{_LAGS}") as file:
                self.lags.save(file)

    @classmethod
    def load(cls, files: FileStore, folder: str, settings: OffsetSettings) -> Self:
        with files.borrow(f"{folder}/") as local, (local / _MODEL).open("rb") as file:
            trends = pl.read_parquet(local / _TRENDS) if (local / _TRENDS).exists() else None
            lags = Lags.load(local / _LAGS) if (local / _LAGS).exists() else None
            return cls(
                OffsetModel.load(file, settings), _delays((local / _DELAYS).read_bytes()), trends, lags
            )


def load_delays(files: FileStore, folder: str | None) -> tuple[Delays, Lags | None]:
    """Of a checkpoint, without its model."""
    if folder is None:
        return Delays(), None
    delays = _delays(files.read(f"{folder}/{_DELAYS}"))
    if not files.find(f"{folder}/{_LAGS}"):
        return delays, None
    with files.borrow(f"{folder}/{_LAGS}") as lags:
        return delays, Lags.load(lags)


def _delays(saved: bytes) -> Delays:
    return from_json(Delays, json.loads(saved))
