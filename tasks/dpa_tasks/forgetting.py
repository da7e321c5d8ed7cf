"""Forgetting users, wherever a workspace keeps their rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from dpa_core.errors import DpaError
from dpa_core.feeds.rejects import forget_rejects
from dpa_core.serving.state.forgetting import forget_history
from dpa_core.serving.state.opening import find_state
from dpa_core.store.forgetting import forget_events
from dpa_core.text import as_text
from dpa_core.workspace import RECIPES, Workspace
from dpa_tasks.inbox import delete_copies
from dpa_tasks.ingest import store_served_events


@dataclass(frozen=True)
class Forgotten:
    """What was removed."""

    events: dict[str, int]
    """By kind, implied ones included."""
    rejected_rows: int
    inbox_copies: int
    models_with_ids: list[str]
    """Those that have `user_id` as a feature, and so still hold ids."""


def forget_users(workspace: Workspace, users: Sequence[str]) -> Forgotten:
    """Safe to repeat, and to run beside ingests."""
    try:
        ids = as_text(pl.Series(users, dtype=pl.String))
    except UnicodeError:
        raise DpaError("A user's id is not UTF-8 text, as all stored ids are. Nothing was removed.") from None
    if ids.has_nulls():
        raise DpaError("A user's id is blank. Give each as it is in `user_id`. Nothing was removed.")
    store = workspace.events
    with workspace.database.lock("inbox"):  # or a file being loaded would reach inbox/done afterwards
        store_served_events(workspace)
        events = forget_events(store, ids)
        if state := find_state(workspace):
            forget_history(state, store, workspace.settings.currency, ids)
        rejected_rows = forget_rejects(store.files, store.tombstones("impressions"))
        copies = delete_copies(workspace)
    models = [model for model in RECIPES if _learns_ids(workspace, model)]
    return Forgotten(events, rejected_rows, copies, models)


def _learns_ids(workspace: Workspace, model: str) -> bool:
    settings = getattr(workspace.settings.models, model)
    return "user_id" in settings.wanted_features
