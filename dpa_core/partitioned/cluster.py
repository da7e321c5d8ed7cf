"""What is asked of a cluster: numbered places, work that runs at each, and parcels of rows between them.

Work may be run again at any time, and its parcels may come in pieces, in any order. None of that may change
its result.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, Self, TypeAlias, TypeVar

import polars as pl

from dpa_core.models.click import Click
from dpa_core.workspace import Workspace

T = TypeVar("T")

NOTES = -1
"""The place for counts that the driver needs. It is the only one that the driver reads."""


class Parcel(NamedTuple):
    place: int
    label: str
    rows: pl.DataFrame


Work: TypeAlias = Callable[[Workspace, int, Iterator[Parcel]], T]
"""Runs on an executor, given the workspace as it opens there, a place's number, and its parcels."""


class Places(Protocol):
    def send(self, work: Work[Iterable[Parcel]], count: int) -> Self:
        """That many new places, with the parcels that the work makes at each of these."""

    def beside(self, other: Self) -> Self:
        """With the parcels of both, which are as many places."""

    def gather(self, work: Work[T], places: Sequence[int]) -> list[T]:
        """Its results there, in that order. They must be small. Several threads may ask at once."""


Cluster: TypeAlias = Callable[[int], Places]
"""Makes that many empty places."""


def read_notes(places: Places) -> list[Parcel]:
    return places.gather(lambda _, __, notes: list(notes), [NOTES])[0]


@dataclass(frozen=True)
class Brief:
    """All that an executor needs to make the driver's recipe."""

    batch: int
    settings: dict[str, Any]
    catalog_version: int
    is_logged: bool = False

    @classmethod
    def of(cls, recipe: Click, is_logged: bool = False) -> Self:
        return cls(recipe.batch, recipe.settings.model_dump(), recipe.store.catalog_version, is_logged)

    def recipe(self, workspace: Workspace) -> Click:
        recipe = workspace.recipe(Click.name, self.batch, self.settings, self.catalog_version)
        assert isinstance(recipe, Click)
        return recipe.as_logged() if self.is_logged else recipe
