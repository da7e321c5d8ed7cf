"""Writing the edition that follows the live one: a larger patch if that stays small, else a new base."""

from typing import Any
from uuid import uuid4

import polars as pl

from dpa_core.catalog.catalogs import Catalogs
from dpa_core.catalog.partitions import Part
from dpa_core.catalog.staging import KEYS, SCHEMAS, FeedKind
from dpa_core.store.editions import Edition

MAX_PATCH_ROWS = 20_000
FOLDER = "catalogs"


class Revision:
    """File N of a base holds part N of its rows, by `product_id`."""

    def __init__(self, catalogs: Catalogs, kind: FeedKind, live: Edition | None) -> None:
        self._files = catalogs.files
        self._key = KEYS[kind]
        self._empty = pl.DataFrame(schema=SCHEMAS[kind])
        self._patchable = live is not None and kind == "catalog"
        self._patch = self._empty.with_columns(_removed=pl.lit(False))
        if live and self._patchable:
            self._patch = catalogs.patch(live)
        self._patched = self._patch.select(self._key)
        self._pending: list[tuple[Part, pl.DataFrame]] = []
        self._written: list[str] = []
        content = live.content if live and live.content else {}
        self.base: list[str] = content.get("base", [])
        self.rows: int = content.get("rows", 0)
        self.unservable: int = content.get("unservable", 0)

    def live_rows(self, part: Part, only: pl.Series | None = None) -> pl.DataFrame:
        """With `only`, those that have one of these product ids."""
        if not self.base or (only is not None and only.is_empty()):
            return self._empty
        wanted = pl.lit(True) if only is None else pl.col("product_id").is_in(only.implode())
        paths = self._files.cached([self.base[number] for number in part.within(len(self.base))])
        scan = pl.scan_parquet(paths, schema=self._empty.schema, missing_columns="insert", glob=False)
        base = scan.filter(wanted).collect()
        if len(self.base) < part.count:
            base = part.select(base, "product_id")
        return self._patched_with(base, part.select(self._patch.filter(wanted), "product_id"))

    def add(self, part: Part, changes: pl.DataFrame) -> None:
        """Takes every part in turn, each with its new, changed and `_removed` rows."""
        self._pending.append((part, changes))
        if self._patchable:
            self._patched = pl.concat([self._patched, changes.select(self._key)]).unique()
            self._patchable = self._patched.height <= MAX_PATCH_ROWS
        if self._patchable:  # as Arrow, or these few rows would hold on to all of their part's text
            self._pending[-1] = part, pl.DataFrame(changes.to_arrow(compat_level=pl.CompatLevel.oldest()))
            return
        for waiting, rows in self._pending:
            self._write(self._patched_with(self.live_rows(waiting), rows))
        self._pending = []

    def finish(self) -> dict[str, Any]:
        """The files of the new edition."""
        if not self._patchable:
            return {"base": self._written, "patch": []}
        changes = pl.concat(rows for _, rows in self._pending)
        self._write(pl.concat([self._patch.join(changes, on=self._key, how="anti"), changes]))
        return {"base": self.base, "patch": self._written}

    def discard(self) -> None:
        self._files.delete(*self._written)

    def _patched_with(self, rows: pl.DataFrame, patch: pl.DataFrame) -> pl.DataFrame:
        if patch.is_empty():
            return rows
        kept = rows.join(patch.select(self._key), on=self._key, how="anti", maintain_order="left")
        return pl.concat([kept, patch.filter(~pl.col("_removed")).drop("_removed")])

    def _write(self, rows: pl.DataFrame) -> None:
        self._written.append(f"{FOLDER}/{uuid4().hex}.parquet")
        with self._files.create(self._written[-1]) as file:
            rows.write_parquet(file, compression="zstd", compression_level=1)
