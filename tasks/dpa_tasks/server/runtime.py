"""What one worker serves from, and how it follows new champions, catalogs and campaigns."""

import logging
import threading
from collections.abc import Mapping
from functools import cache
from weakref import WeakValueDictionary

from dpa_core import clock
from dpa_core.errors import DpaError
from dpa_core.models.snapshot import Published
from dpa_core.serving.asking import own_columns
from dpa_core.serving.champions import Champions, Versioned
from dpa_core.serving.delivery import Delivery
from dpa_core.serving.engine import Engine
from dpa_core.serving.experiment_settings import CHAMPION
from dpa_core.serving.inventory import Inventory
from dpa_core.serving.request import AdRequest
from dpa_core.serving.shop_ids import ShopIds
from dpa_core.serving.state.keys import api_key
from dpa_core.serving.state.opening import open_state
from dpa_core.serving.state.request_log import RequestLog
from dpa_core.workspace import Workspace
from dpa_tasks.server.champions import Copy, LocalChampions, Role, roles
from dpa_tasks.server.jobs import Jobs
from dpa_tasks.server.metrics import AD_REQUESTS
from dpa_tasks.server.reach import reach_for
from dpa_tasks.server.recorder import Recorder

log = logging.getLogger(__name__)

_counter = cache(AD_REQUESTS.labels)


class Runtime:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace, self.settings = workspace, workspace.settings.serving
        self.state = open_state(workspace)
        self.api_key = api_key(self.state, self.settings)
        self.redis = reach_for(self.state, workspace.settings)
        self.recorder = Recorder(self.state)
        self.shop_ids = ShopIds(workspace.catalogs, workspace.settings.advertisers)
        self.own_columns = own_columns(
            workspace.settings.models.click,
            workspace.settings.models.conversion,
            workspace.settings.models.lookalike,
        )
        self.jobs = Jobs(workspace.home)
        self.requests = RequestLog(self.state)
        self._local = LocalChampions(workspace.home)
        self._tried: dict[Role, Copy] = {}
        self._refused: set[Role] = set()
        self._loaded: WeakValueDictionary[tuple[str, int, str], Published] = WeakValueDictionary()
        self._replacing = threading.Lock()
        self.delivery: Delivery
        """Replaced whole. A request reads it once, and so is never served by a mixture."""
        inventory, models = Inventory.load(workspace.catalogs, clock.now()), self._load_new()
        try:
            self.delivery = self._build(inventory, models, None)
        except Exception:
            self.delivery = self._build(inventory, {}, None)
            self._swap_each(models)

    def count(self, delivery: Delivery, request: AdRequest) -> None:
        event = delivery.request_event(request)
        self.requests.add(event)
        _counter(delivery.experiment.id or "", event.get("bucket", "")).inc()

    def follow_inventory(self) -> None:
        """On a thread of its own, so that a catalog that is slow or fails to load holds up no champion."""
        held, catalogs, now = self.delivery.engine.inventory, self.workspace.catalogs, clock.now()
        if held.outdated(catalogs, now):
            self._swap({}, Inventory.load(catalogs, now, held))

    def follow_champions(self) -> None:
        if models := self._load_new():
            try:
                self._swap(models)
            except Exception:
                self._swap_each(models)

    def troubles(self) -> list[str]:
        experiment = self.workspace.settings.experiment.id
        return [
            *self.jobs.failing(),
            *(f"Loading {role.title}" for role in sorted(self._refused.copy())),
            *(
                f"Experiment {experiment} is not running, as there is no {Role(*role).title} to serve"
                for role in self.delivery.awaited
            ),
        ]

    def _load_new(self) -> dict[Role, Versioned]:
        """Each copy is tried once. A version that has several roles is held once."""
        listed, models = self._local.listed(), {}
        for role in roles(self.workspace):
            if (copy := listed.get(role.key)) and copy != self._tried.get(role):
                self._tried[role], identity = copy, (role.model, copy.version, copy.source)
                self._refused.discard(role)
                try:
                    snapshot = self._loaded.get(identity) or self._local.load(role.model, copy)
                except DpaError as error:
                    self._refuse(role, error)
                else:
                    self._loaded[identity], models[role] = snapshot, Versioned(copy.version, snapshot)
        return models

    def _swap_each(self, models: Mapping[Role, Versioned]) -> None:
        """After they have failed together, to find which is at fault."""
        for role, model in models.items():
            try:
                self._swap({role: model})
            except Exception as error:
                self._refuse(role, error)

    def _swap(self, models: Mapping[Role, Versioned], inventory: Inventory | None = None) -> None:
        with self._replacing:
            self.delivery = self._build(inventory or self.delivery.engine.inventory, models, self.delivery)

    def _refuse(self, role: Role, error: Exception) -> None:
        self._refused.add(role)
        log.warning("%s The last %s stays.", error, role.alias, exc_info=not isinstance(error, DpaError))

    def _build(
        self, inventory: Inventory, models: Mapping[Role, Versioned], last: Delivery | None
    ) -> Delivery:
        """With these models in place of the last's."""
        settings, like = self.workspace.settings, list(last.engines.values()) if last else []
        champions = (last.engine.champions if last else Champions()).swap(
            {role.model: model for role, model in models.items() if role.alias == CHAMPION}
        )
        aliased = {**(last.aliased if last else {})}
        aliased.update((role, model) for role, model in models.items() if role.alias != CHAMPION)
        engine = Engine(inventory, champions, settings.auction, like=like)
        return Delivery(engine, self.state, self.settings, settings.experiment, aliased, like)
