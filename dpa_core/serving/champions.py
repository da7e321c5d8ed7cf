"""The models that serve together."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import polars as pl

from dpa_core.hashing import Hashes
from dpa_core.models.recommendations.snapshot import RelatedProducts
from dpa_core.models.snapshot import Published, Snapshot
from dpa_core.models.translation.table import TranslationTable
from dpa_core.serving.keys import KeyIndex, product_keys


class Neighbours:
    """One relation, by products' keys, which no change to a catalog moves."""

    def __init__(self, related: pl.DataFrame) -> None:
        self.advertisers = frozenset(related["advertiser_id"].unique())
        self._index = KeyIndex(product_keys(related["advertiser_id"], related["product_id"]))
        self._keys = product_keys(related["advertiser_id"], related["related_product_id"])

    def of(self, keys: Hashes) -> Hashes:
        """The first product's, best first, then the second's, and so on."""
        return self._keys[self._index.all(keys)]


class Versioned(NamedTuple):
    version: int | str
    snapshot: Published


Aliased = Mapping[tuple[str, str], Versioned]
"""By model and alias."""


@dataclass(frozen=True, eq=False)
class Champions:
    """Keep one for as long as its snapshots serve: it holds their indexes from one engine to the next."""

    click: Snapshot | None = None
    conversion: Snapshot | None = None
    lookalike: Snapshot | None = None
    recommendations: RelatedProducts | None = None
    translation: TranslationTable | None = None
    versions: Mapping[str, int | str] = field(default_factory=dict)
    """By model."""

    def swap(self, models: Mapping[str, Versioned | None]) -> "Champions":
        """With these in place of its own. None takes a model away."""
        versions = {name: version for name, version in self.versions.items() if name not in models}
        versions |= {name: model.version for name, model in models.items() if model}
        snapshots: dict[str, Any] = {name: model and model.snapshot for name, model in models.items()}
        swapped = replace(self, versions=versions, **snapshots)
        if swapped.recommendations is self.recommendations:
            vars(swapped).update(neighbours=self.neighbours, popular=self.popular)
        return swapped

    @cached_property
    def neighbours(self) -> Mapping[str, Neighbours]:
        """By relation."""
        related = (self.recommendations or RelatedProducts()).related
        return {
            name: Neighbours(related.filter(relation=name))
            for name in ("similar", "complement", "substitute")
        }

    @cached_property
    def popular(self) -> Hashes:
        """Products' keys, each advertiser's best first."""
        popular = (self.recommendations or RelatedProducts()).popular
        return product_keys(popular["advertiser_id"], popular["product_id"])
