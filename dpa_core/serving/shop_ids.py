"""The catalog's id for a pixel event as it arrives, without reading the whole catalog for each."""

import threading
from collections.abc import Mapping

import numpy as np
import polars as pl

from dpa_core.catalog.catalogs import Catalogs
from dpa_core.catalog.pixel_ids import PixelIdSettings, to_catalog_ids
from dpa_core.hashing import stable_hash
from dpa_core.serving.keys import KeyIndex
from dpa_core.store.editions import Edition


class _Names:
    """A catalog's ids, indexed by every name that the pixel may know a product by."""

    def __init__(self, catalogs: Catalogs, edition: Edition, rule: PixelIdSettings) -> None:
        self.edition, self._rule = edition.number, rule
        self._ids = catalogs.products(edition).select("product_id", "sku", "item_group_id").collect()
        names = (self._ids.select(key).to_series() for key in (pl.col("product_id"), *rule.catalog_keys()))
        self._index = KeyIndex(np.concatenate([stable_hash(each) for each in names]))

    def near(self, sent: pl.Series) -> pl.LazyFrame:
        keys = sent.to_frame("sent").select(self._rule.pixel_key(pl.col("sent"))).to_series()
        places = self._index.all(stable_hash(pl.concat([sent, keys]).unique()))
        return self._ids[np.unique(places % max(self._ids.height, 1))].lazy()


class ShopIds:
    def __init__(self, catalogs: Catalogs, advertisers: Mapping[str, PixelIdSettings]) -> None:
        self._catalogs = catalogs
        self.rules = {name: own for name, own in advertisers.items() if own.pixel_rule}
        self._names: dict[str, _Names] = {}
        self._lock = threading.Lock()

    def of(self, products: list[tuple[str, str]], editions: Mapping[str, Edition], now: int) -> list[str]:
        """From pairs of an advertiser and its pixel's id. The ledger is not asked, as it may be down."""
        events = pl.DataFrame(products, ["advertiser_id", "product_id"], orient="row").with_columns(
            timestamp=now
        )
        with self._lock:
            mapped = to_catalog_ids(
                events, self.rules, lambda name: self._near(name, editions.get(name), events["product_id"])
            )
        return mapped["product_id"].to_list()

    def _near(self, advertiser: str, edition: Edition | None, sent: pl.Series) -> pl.LazyFrame | None:
        if not edition:
            return None
        if advertiser not in self._names or self._names[advertiser].edition != edition.number:
            self._names[advertiser] = _Names(self._catalogs, edition, self.rules[advertiser])
        return self._names[advertiser].near(sent)
