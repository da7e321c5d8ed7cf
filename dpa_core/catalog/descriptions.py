"""What catalogs and campaigns have said of each product, and since when.

Each era adds a layer: the products whose description it changed. Layers are derived when first needed, and
outlive the catalog files that they came from.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import polars as pl

from dpa_core.campaigns.advertisers import Advertiser
from dpa_core.campaigns.placements import packed_placements, unpack_placements
from dpa_core.catalog.catalogs import Catalogs
from dpa_core.catalog.eras import Era, read_eras
from dpa_core.catalog.pixel_ids import ALWAYS
from dpa_core.errors import DpaError
from dpa_core.store.schema.descriptions import description_layers

CATEGORIES = ("category", "product_category")
HIERARCHY = ("product_set_id", "product_group_id")

_FOLDER = "descriptions"
_FACTS = ("product_id", "sku", "item_group_id", *CATEGORIES, "placements")
_SCHEMA = pl.Schema(
    {**dict.fromkeys(_FACTS, pl.String), "advertiser_id": pl.String, "since": pl.Int64, "listed": pl.Boolean}
)
# Polars' own hashes will do here: they only stand in for text, within one comparison.
_ID, _CONTENT = pl.col("product_id").hash(), pl.struct(_FACTS).hash()


@dataclass(frozen=True)
class Layer:
    key: str
    advertiser: str
    rows: int | None
    """None where the catalog's files had been deleted. The era before then lasts through its time."""
    filled: Sequence[str] = ()
    """The columns of events that it has values for."""

    @property
    def file(self) -> str:
        return f"{_FOLDER}/{self.key}.parquet"


class Descriptions:
    def __init__(self, catalogs: Catalogs) -> None:
        self._catalogs, self._files, self._database = catalogs, catalogs.files, catalogs.editions.database

    def reconcile(self, eras: dict[str, list[Era]]) -> dict[str, list[Layer]]:
        """Each advertiser's layers, oldest first. Derives those that are missing; safe to kill and repeat."""
        known = self._known()
        if self._damaged(known) or any(era.key not in known for own in eras.values() for era in own):
            with self._database.lock("descriptions"):
                self._drop(self._damaged(self._known()))
                known = self._known()
                for own in eras.values():
                    self._complete(own, known)
        return {owner: [known[era.key] for era in own] for owner, own in eras.items()}

    def scan(self, layers: Sequence[Layer]) -> pl.LazyFrame:
        """In the layers' order. A row that is not `listed` says that the product left the catalog."""
        paths = self._files.cached([layer.file for layer in layers if layer.rows], recheck=True)
        return pl.scan_parquet(paths, schema=_SCHEMA, glob=False) if paths else pl.LazyFrame(schema=_SCHEMA)

    def tidy(self, settled_before: int) -> int:
        """Derives what is missing, so it comes before catalog files are deleted. Returns the layers dropped.

        Those superseded since `settled_before` stay, as a run may still be reading them.
        """
        editions = self._catalogs.editions
        self.reconcile(read_eras(editions, editions.newest()))
        with self._database.lock("descriptions"):
            undos = [edition for edition in editions.history("catalog") if edition.undoes]
            history = [*undos, *editions.history("campaigns")]  # any other edition only adds a layer
            recent = {edition.owner for edition in history if edition.created_at >= settled_before}
            used = {era.key for own in read_eras(editions, editions.newest()).values() for era in own}
            unused = [
                layer
                for layer in self._known().values()
                if layer.key not in used and layer.advertiser not in recent
            ]
            self._drop(unused)
        return len(unused)

    def _known(self) -> dict[str, Layer]:
        with self._database.read() as connection:
            return {row.key: Layer(*row) for row in connection.execute(description_layers.select())}

    def _damaged(self, known: dict[str, Layer]) -> list[Layer]:
        """All the layers of any advertiser that has lost a file, as each rests on those below."""
        owners = {each.file: each.advertiser for each in known.values() if each.rows}
        lost = {owners[name] for name in self._files.missing(owners)}
        return [layer for layer in known.values() if layer.advertiser in lost]

    def _drop(self, layers: Sequence[Layer]) -> None:
        with self._database.write() as connection:
            for layer in layers:
                connection.execute(description_layers.delete().filter_by(key=layer.key))
        self._files.delete(*(layer.file for layer in layers))

    def _complete(self, eras: list[Era], known: dict[str, Layer]) -> None:
        below: list[Layer] = []
        previous = None
        for era in eras:
            if era.key not in known:
                try:
                    layer = self._derive(era, previous, below)
                except FileNotFoundError as error:
                    if era is eras[-1]:
                        raise DpaError(
                            f"A file of {era.catalog.owner}'s catalog is missing: {error}. Restore it from a "
                            "backup."
                        ) from error
                    layer = Layer(era.key, era.catalog.owner, None)
                with self._database.write() as connection:
                    connection.execute(description_layers.insert().values(vars(layer)))
                known[era.key] = layer
            if known[era.key].rows is not None:
                previous = era
                below += [known[era.key]] if known[era.key].rows else []

    def _derive(self, era: Era, previous: Era | None, below: list[Layer]) -> Layer:
        products, earlier = self._catalogs.products(era.catalog), self.scan(below)
        if (touched := self._touched(era, previous)) is not None:
            among = pl.col("product_id").is_in(touched.implode())
            products, earlier = products.filter(among), earlier.filter(among)
        advertiser = Advertiser.model_validate(era.campaigns.content if era.campaigns else {})
        time = max(edition.created_at for edition in (era.catalog, era.campaigns) if edition)
        described = products.with_columns(placements=packed_placements(advertiser, time)).select(_FACTS)
        rows = pl.concat(_changes(described, earlier), how="diagonal").with_columns(
            advertiser_id=pl.lit(era.catalog.owner), since=pl.lit(era.since if previous else ALWAYS, pl.Int64)
        )
        layer = Layer(era.key, era.catalog.owner, rows=1)
        with self._files.create(layer.file) as file:
            rows.select(_SCHEMA.names()).sink_parquet(file)
        layer = _measured(layer, self.scan([layer]))
        if not layer.rows:
            self._files.delete(layer.file)
        return layer

    def _touched(self, era: Era, previous: Era | None) -> pl.Series | None:
        """The only products that can have changed, where both catalogs are patches over one base."""
        if previous is None or previous.layout != era.layout:
            return None
        if (previous.catalog.content or {})["base"] != (era.catalog.content or {})["base"]:
            return None
        try:
            return pl.concat([self._catalogs.patch(each.catalog)["product_id"] for each in (previous, era)])
        except FileNotFoundError:
            return None


def _changes(described: pl.LazyFrame, earlier: pl.LazyFrame) -> Iterator[pl.LazyFrame]:
    """The rows that are new or changed, and then those that have gone. Only hashes are held whole."""
    state = earlier.select("listed", id=_ID, content=_CONTENT).collect(engine="streaming")
    state = state.filter(pl.col("id").is_last_distinct(), "listed")
    yield described.filter(~_CONTENT.is_in(state["content"].implode())).with_columns(listed=True)
    present = described.select(_ID).collect(engine="streaming").to_series()
    gone = state["id"].filter(~state["id"].is_in(present.implode()))
    if len(gone):
        yield (
            earlier.select("product_id").filter(_ID.is_in(gone.implode())).unique().with_columns(listed=False)
        )


def _measured(layer: Layer, rows: pl.LazyFrame) -> Layer:
    counts = rows.select(pl.len(), pl.col(CATEGORIES).count()).collect(engine="streaming")
    places = unpack_placements(rows.select("placements").unique().collect(engine="streaming"))
    filled = [name for name in CATEGORIES if counts[name][0]] + [n for n in HIERARCHY if places[n].count()]
    return replace(layer, rows=counts["len"][0], filled=filled)
