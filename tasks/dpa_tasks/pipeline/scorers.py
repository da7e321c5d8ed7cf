"""Checkpoints' scorers. The one that a run publishes is wanted again by its gate, and by the next run."""

from typing import Any

from dpa_core.models.checkpoint import Checkpoint
from dpa_core.models.recipe import Recipe
from dpa_core.offset.scorer import Scorer
from dpa_core.offset.settings import OffsetSettings
from dpa_core.store.ledger import Head

_published: dict[tuple[str, OffsetSettings], Scorer] = {}
"""The latest only. A checkpoint never changes, so neither does its scorer."""


def state_to_publish(recipe: Recipe[Any], head: Head) -> Checkpoint:
    _published.clear()
    state = _load(recipe, head)
    _published[_identity(recipe, head)] = state.model.scorer()
    return state


def scorer_of(recipe: Recipe[Any], head: Head) -> Scorer:
    return _published.get(_identity(recipe, head)) or _load(recipe, head).model.scorer()


def _identity(recipe: Recipe[Any], head: Head) -> tuple[str, OffsetSettings]:
    return recipe.store.files.locate(head.checkpoint or ""), recipe.settings.offset


def _load(recipe: Recipe[Any], head: Head) -> Checkpoint:
    assert head.checkpoint is not None
    return Checkpoint.load(recipe.store.files, head.checkpoint, recipe.settings.offset)
