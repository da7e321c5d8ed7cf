"""What one worker serves from, and how it follows new champions, catalogs and campaigns."""

import logging
from dataclasses import replace
from typing import Any

from dpa_core import clock
from dpa_core.errors import DpaError
from dpa_core.serving.asking import own_columns
from dpa_core.serving.champions import Champions
from dpa_core.serving.delivery import Delivery
from dpa_core.serving.engine import Engine
from dpa_core.serving.inventory import Inventory
from dpa_core.serving.shop_ids import ShopIds
from dpa_core.serving.state.database import State
from dpa_core.serving.state.keys import api_key
from dpa_core.workspace import Workspace
from dpa_tasks.server.champions import Copy, LocalChampions
from dpa_tasks.server.jobs import Jobs
from dpa_tasks.server.recorder import Recorder

log = logging.getLogger(__name__)


class Runtime:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace, self.settings = workspace, workspace.settings.serving
        self.state = State(workspace.home)
        self.api_key = api_key(self.state, self.settings)
        self.recorder = Recorder(self.state)
        self.shop_ids = ShopIds(workspace.catalogs, workspace.settings.advertisers)
        self.own_columns = own_columns(
            workspace.settings.models.click,
            workspace.settings.models.conversion,
            workspace.settings.models.lookalike,
        )
        self.jobs = Jobs(self.state)
        self._refused: set[str] = set()
        self._local = LocalChampions(self.state)
        self._tried: dict[str, Copy] = {}
        inventory = Inventory.load(workspace.catalogs, clock.now())
        self.delivery = self._build(inventory, Champions())
        """Replaced whole. A request reads it once, and so is never served by a mixture."""
        self.follow_champions()

    def follow(self) -> None:
        """Runs on one background thread."""
        self.follow_inventory()
        self.follow_champions()

    def follow_inventory(self) -> None:
        engine, now = self.delivery.engine, clock.now()
        if engine.inventory.outdated(self.workspace.catalogs, now):
            inventory = Inventory.load(self.workspace.catalogs, now, engine.inventory)
            self.delivery = self._build(inventory, engine.champions)

    def follow_champions(self) -> None:
        for model, copy in self._local.listed().items():
            if self._tried.get(model) == copy:
                continue
            self._tried[model], engine = copy, self.delivery.engine
            try:
                snapshot: Any = self._local.load(model, copy)
                versions = {**engine.champions.versions, model: copy.version}
                champions = replace(engine.champions, versions=versions, **{model: snapshot})
                self.delivery = self._build(engine.inventory, champions)
            except Exception as error:
                self._refused.add(model)
                log.warning("%s The last champion stays.", error, exc_info=not isinstance(error, DpaError))
            else:
                self._refused.discard(model)

    def troubles(self) -> list[str]:
        return [*self.jobs.failing(), *(f"Loading dpa-{model}" for model in sorted(self._refused.copy()))]

    def _build(self, inventory: Inventory, champions: Champions) -> Delivery:
        return Delivery(
            Engine(inventory, champions, self.workspace.settings.auction), self.state, self.settings
        )
