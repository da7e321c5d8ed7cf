"""The snapshot that a run would register, and whether the registry has it already."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePath
from typing import Any

from dpa_core.models.recipe import Recipe
from dpa_core.models.snapshot import Snapshot
from dpa_core.store.ledger import Head
from dpa_core.store.runs import Run
from dpa_core.workspace import Workspace
from dpa_tasks.pipeline.scorers import state_to_publish


@dataclass(frozen=True)
class Publication:
    workspace: Workspace
    run: Run
    head: Head
    recipe: Recipe[Any] | None
    """None for a refit, whose snapshot is its checkpoint."""

    def is_due(self) -> bool:
        """A run that is tried again never displaces what a later one has published."""
        versions, head = self.workspace.versions(self.run.model), self.head
        newest, champion = versions.newest(), versions.champion()
        is_overtaken = newest and (newest.head.step_id, newest.run_id) > (head.step_id, self.run.id)
        if head.checkpoint is None or is_overtaken or not self.workspace.ledger(self.run.model).is_live(head):
            return False
        return self.key not in [
            each.key for each in (newest, champion) if each and each.gate != "rolled back"
        ]

    @cached_property
    def key(self) -> str:
        """A change of stock, bid or target CPA is published with no new events, if it alters the table."""
        if self.recipe is None:
            return PurePath(self.head.checkpoint or "").name
        shaping = self.recipe.settings.model_dump_json(exclude={"offset", "validation", "tune"})
        table = self.snapshot.products.write_csv() if self.recipe.dpa_type else ""
        return hashlib.sha256(f"{self.head.checkpoint}{shaping}{table}".encode()).hexdigest()[:16]

    @cached_property
    def snapshot(self) -> Snapshot:
        assert self.recipe is not None
        state = state_to_publish(self.recipe, self.head)
        return self.recipe.snapshot(state, self.head.position, self.workspace.settings.advertisers)
