"""Reading catalogs and location feeds.

An edition is a base of Parquet files and a patch over it. The patch holds every row changed since the base
was written, so a small update to a large catalog is quick to store and quick to follow.
"""

from collections.abc import Sequence

import polars as pl

from dpa_core.catalog.products import LOCATION_SCHEMA, SCHEMA
from dpa_core.store.editions import Edition, Editions
from dpa_core.store.files import FileStore

PATCH_SCHEMA = pl.Schema({**SCHEMA, "_removed": pl.Boolean()})


class Catalogs:
    def __init__(self, editions: Editions, files: FileStore) -> None:
        self.editions = editions
        self.files = files

    def live(self, as_of: int | None = None) -> dict[str, Edition]:
        """By advertiser."""
        return self.editions.live("catalog", as_of)

    def products(self, edition: Edition) -> pl.LazyFrame:
        """One row for each `product_id`, in no particular order."""
        base, patch = self.base(edition), self.patch(edition)
        if patch.is_empty():
            return base
        kept = base.filter(~pl.col("product_id").is_in(patch["product_id"].implode()))
        return pl.concat([kept, patch.lazy().filter(~pl.col("_removed")).drop("_removed")])

    def base(self, edition: Edition) -> pl.LazyFrame:
        return self._scan(_files(edition, "base"), SCHEMA)

    def patch(self, edition: Edition) -> pl.DataFrame:
        return self._scan(_files(edition, "patch"), PATCH_SCHEMA).collect()

    def locations(self, edition: Edition) -> pl.LazyFrame:
        return self._scan(_files(edition, "base"), LOCATION_SCHEMA)

    def _scan(self, names: Sequence[str], schema: pl.Schema) -> pl.LazyFrame:
        if not names:
            return pl.LazyFrame(schema=schema)
        return pl.scan_parquet(self.files.cached(names), schema=schema, missing_columns="insert", glob=False)


def _files(edition: Edition, part: str) -> list[str]:
    names: list[str] = (edition.content or {}).get(part, [])
    return names
