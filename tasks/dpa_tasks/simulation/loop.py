"""One run of the closed loop."""

import logging
from collections.abc import Callable
from itertools import pairwise
from pathlib import PurePosixPath

import polars as pl

from dpa_core import clock
from dpa_core.broad_audience.adjusting import adjust_bids
from dpa_core.clock import DAY
from dpa_core.errors import DpaError
from dpa_core.serving.experiment_settings import CHAMPION, NO_MODEL
from dpa_core.serving.state.opening import find_state
from dpa_core.simulation.audience import Audience
from dpa_core.simulation.scenario import Scenario
from dpa_core.simulation.shops import Shop, Shops, Tables, usual_campaigns
from dpa_core.simulation.traffic import SLOTS
from dpa_core.simulation.truth import Truth
from dpa_core.workspace import MODELS, Workspace
from dpa_tasks.registry.tracking import refuse_simulating_over_champions
from dpa_tasks.simulation.network import Network

log = logging.getLogger(__name__)

CAMPAIGNS_FILE = "simulated-campaigns.toml"


def simulate(
    workspace: Workspace, scenario: Scenario, campaigns: Callable[[Shop], Tables] = usual_campaigns
) -> Truth:
    """Fills an empty workspace. Meanwhile the clock of this whole process is the simulated one."""
    _check_empty(workspace)
    market, start = scenario.market(), scenario.serves_from
    audience = Audience(market, start, scenario.requests_per_hour, scenario.shadow_share)
    shops, network = Shops(market, workspace), Network(workspace)
    impressions, shadows, troubles, charges = [], [], [], dict[str, int]()

    def load_logs(since: int, until: int) -> None:
        network.load(market.traffic(since, until, SLOTS * scenario.requests_per_hour, ads_until=start))

    def train(now: int) -> None:
        due = [name for name in MODELS if scenario.is_due(name, now)]
        troubles.extend(network.train(due, now, plots=now == scenario.ends_at))

    log.info("Simulating from %s, and serving from %s", clock.iso(market.opens_at), clock.iso(start))
    with clock.stopped_at(start):
        for day in range(market.opens_at, start, DAY):
            load_logs(day, day + DAY)
    for now, until in pairwise(scenario.moments()):
        with clock.stopped_at(now):
            shops.restock(now - 1, now)
            if shops.stock(now):
                shops.campaign(workspace.home / CAMPAIGNS_FILE, scenario.daily_budget, campaigns)
            train(now)
            adjust_bids(workspace, now)
            # The shops' events are stored ahead, in bulk. A request reads only those from before it.
            load_logs(now, until)
            network.keep_up()
            delivery = network.delivery()
        notebook = audience.browse(delivery, now, until)
        impressions.append(notebook.impressions(delivery))
        shadows.append(notebook.shadows())
        charges |= notebook.charges
        if until % DAY == 0:
            counts = f"{sum(map(len, impressions)):,} impressions, {len(charges):,} clicks"
            log.info("Simulated day %d of %d: %s", (until - start) // DAY, scenario.days, counts)
    with clock.stopped_at(scenario.ends_at):
        train(scenario.ends_at)

    cost = pl.col("event_id").replace_strict(charges, default=None, return_dtype=pl.Int64)
    billed = pl.concat(impressions).with_columns(cost_micros=cost, clicked=cost.is_not_null())
    newcomers = dict(market.products.filter(~pl.col("advertised"))["advertiser_id", "pixel_from"].rows())
    return Truth(start, scenario.ends_at, billed, pl.concat(shadows), newcomers, tuple(troubles))


def _check_empty(workspace: Workspace) -> None:
    """Of events, and of models: a simulated champion must never take a real one's place."""
    state = find_state(workspace)
    waiting = (
        file for file in workspace.files.walk("inbox") if PurePosixPath(file.name).match("inbox/*/[!.]*")
    )
    stored = workspace.editions.newest() or workspace.events.newest_batch()
    if stored or any(waiting) or (state and state.waiting()):
        raise DpaError(
            f"{workspace.home} already holds events, catalogs or campaigns, and a simulation would mix its "
            "own with them. Give it another folder with --home or DPA_HOME."
        )
    refuse_simulating_over_champions(workspace)
    if aliases := workspace.settings.experiment.aliases:
        model, alias = aliases[0]
        raise DpaError(
            f"A bucket asks for the alias {alias} of dpa-{model}, and a simulation has only champions. "
            f'In [experiment], give "{CHAMPION}" or "{NO_MODEL}".'
        )
