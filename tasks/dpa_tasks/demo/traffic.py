"""The demo's simulated traffic: a few days of an earlier network's log, and then what dpa serves."""

import logging
from posixpath import basename

from pydantic import BaseModel

from dpa_core.clock import DAY, iso
from dpa_core.errors import DpaError
from dpa_core.feeds.kinds import KINDS
from dpa_core.serving.state.journal import SOURCE
from dpa_core.simulation.audience import Audience
from dpa_core.simulation.shops import Shops
from dpa_core.simulation.traffic import Market, Traffic
from dpa_core.simulation.world import ID_PREFIX
from dpa_core.store.events import Selection
from dpa_core.workspace import SETTINGS_FILE, Workspace
from dpa_tasks.demo.shops import FIRST_STOCK_AT, PROGRESS_FILE, is_demo
from dpa_tasks.ingest import store_served_events
from dpa_tasks.registry.tracking import refuse_simulating_over_champions
from dpa_tasks.simulation.network import Network

log = logging.getLogger(__name__)

LOGGED, SERVED = 3 * DAY, DAY
IMPRESSIONS_PER_HOUR = 2400
"""In the log."""
REQUESTS_PER_HOUR = 200
"""That dpa serves."""

_FILE_PREFIX = "simulated-"
_EXPERIMENT = """
# The demo's experiment: half of the users go without Conversion- and Trending-Prospecting.
[experiment]
id = "demo"
buckets.prospecting.share = 0.5
buckets.control.share = 0.5
buckets.control.dpa_types = ["retargeting", "cross_sell", "out_of_stock", "search", "location"]
"""


class _Progress(BaseModel):
    delivered_until: int
    stocked_at: int = FIRST_STOCK_AT


class DemoTraffic:
    """Goes on from where it stopped. What it repeats after a crash, ingest takes as duplicates."""

    def __init__(self, workspace: Workspace, now: int) -> None:
        if _holds_own_data(workspace):
            raise DpaError(
                f"{workspace.home} holds data of your own, and the demo would add simulated events. "
                "Give the demo another folder with --home or DPA_HOME, or run this one with `dpa up`."
            )
        self._record = workspace.home / PROGRESS_FILE
        if self._record.exists():
            self._progress = _Progress.model_validate_json(self._record.read_bytes())
        else:
            refuse_simulating_over_champions(workspace)
            workspace = _with_an_experiment(workspace)
            self._progress = _Progress(delivered_until=(now - SERVED - LOGGED) // DAY * DAY)
            self._save()
        self.workspace, self.network = workspace, Network(workspace)
        self.serves_from = max(now - SERVED, self._progress.delivered_until)
        self._market = Market(opens_at=self._progress.delivered_until)
        self._audience = Audience(self._market, self.serves_from, REQUESTS_PER_HOUR)

    def store_log(self) -> None:
        """Up to the time from which dpa serves."""
        for start in range(self._progress.delivered_until, self.serves_from, LOGGED + DAY):
            end = min(start + LOGGED + DAY, self.serves_from)
            log.info("Simulating an earlier network's log from %s to %s", iso(start), iso(end))
            self.network.load(self._logs(start, end))
            self._progress.delivered_until = end
            self._save()

    def catch_up(self, until: int) -> None:
        """Serves with no ad server running, and stores all that comes of it."""
        log.info("Serving simulated requests from %s to %s", iso(self._progress.delivered_until), iso(until))
        self.network.load(self._logs(self._progress.delivered_until, until))
        self.network.keep_up()
        self._serve(until)
        store_served_events(self.workspace)

    def deliver(self, until: int) -> None:
        """Serves beside the ad server. The shops' events go to the inbox, as from a log shipper."""
        for kind, events in self._logs(self._progress.delivered_until, until).by_kind().items():
            if not events.is_empty():
                name = f"{_FILE_PREFIX}{events['timestamp'][0]:%Y%m%dT%H%M%S%f}.parquet"
                with self.workspace.files.rewrite(f"inbox/{kind}/{name}") as file:  # never seen unfinished
                    events.write_parquet(file)
        self._serve(until)

    def _logs(self, start: int, end: int) -> Traffic:
        return self._market.traffic(start, end, IMPRESSIONS_PER_HOUR, ads_until=self.serves_from)

    def _serve(self, until: int) -> None:
        progress = self._progress
        Shops(self._market, self.workspace).restock(progress.stocked_at, until)
        self._audience.browse(self.network.delivery(), progress.delivered_until, until)
        progress.delivered_until = progress.stocked_at = max(progress.delivered_until, until)
        self._save()

    def _save(self) -> None:
        unfinished = self._record.with_suffix(".tmp")
        unfinished.write_text(self._progress.model_dump_json())
        unfinished.replace(self._record)


def _with_an_experiment(workspace: Workspace) -> Workspace:
    """The demo's, unless the settings have that table."""
    if "experiment" in workspace.settings.model_fields_set:
        return workspace
    with (workspace.home / SETTINGS_FILE).open("a", encoding="utf-8") as file:
        file.write(_EXPERIMENT)
    return Workspace.open(workspace.home)


def _holds_own_data(workspace: Workspace) -> bool:
    """What the demo's own ad server has logged does not count."""
    if workspace.editions.newest() and not is_demo(workspace):
        return True
    served = [
        batch.number for batch in workspace.events.batches() if batch.source == SOURCE and is_demo(workspace)
    ]
    everything = Selection(workspace.events.newest_batch())
    for kind in KINDS:
        waiting = (basename(file.name) for file in workspace.files.walk(f"inbox/{kind}"))
        if any(not name.startswith((".", _FILE_PREFIX)) for name in waiting):
            return True
        for chunk in workspace.events.scan(kind, ["event_id"], everything, ordered=False):
            simulated = chunk["event_id"].fill_null("").str.starts_with(ID_PREFIX)
            if not (simulated | chunk["_batch"].is_in(served)).all():
                return True
    return False
