"""dpa as an operator runs it, in one process: the ad server's own objects, and the DAGs' own steps."""

from collections.abc import Iterable

from dpa_core import clock
from dpa_core.errors import DpaError
from dpa_core.feeds.ingest import ingest_frame
from dpa_core.serving.delivery import Delivery
from dpa_core.serving.state.embedded.state import EmbeddedState
from dpa_core.simulation.shops import SOURCE
from dpa_core.simulation.traffic import Traffic
from dpa_core.workspace import Workspace
from dpa_tasks import pipeline
from dpa_tasks.ingest import store_served_events
from dpa_tasks.server.keeper import Keeper
from dpa_tasks.server.runtime import Runtime


class Network:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._keeper, self._runtime = workspace, Keeper(workspace), Runtime(workspace)
        if isinstance(state := self._runtime.state, EmbeddedState):
            # No waiting for the disk: the last few simulated events need not outlive a power cut.
            state.file.connection.execute("PRAGMA synchronous = NORMAL")

    def load(self, traffic: Traffic) -> None:
        for kind, events in traffic.by_kind().items():
            if not events.is_empty():
                ingest_frame(self._workspace.events, kind, events, self._workspace.settings.currency, SOURCE)

    def train(self, models: Iterable[str], until: int, plots: bool) -> list[str]:
        """Returns the troubles. As under Airflow, none stops the next run."""
        store_served_events(self._workspace)
        troubles = []
        for model in models:
            try:
                report = pipeline.run(self._workspace, model, clock.to_datetime(until), plots=plots)
                troubles += [f"{model}: {message}" for message in (*report.held, *report.failed)]
            except DpaError as error:
                troubles.append(f"{model}: {error}")
        return troubles

    def keep_up(self) -> None:
        """What the ad server does in the background: it copies champions, and stored events into history."""
        self._keeper.copy_champions()
        self._keeper.follow_events()
        self._keeper.expire()

    def delivery(self) -> Delivery:
        """With the newest catalogs, campaigns, bids and copies of champions."""
        self._runtime.follow_inventory()
        self._runtime.follow_champions()
        return self._runtime.delivery
