"""The ad server's slow work, in a process of its own so that no request waits for it.

It copies champions from MLflow, moves acknowledged events to the event store, and brings the events of files
into users' history. It ends when its standard input closes, as it does when the server stops or is killed.
"""

import logging
import os
import signal
import sys
import threading
import time

from dpa_core import clock
from dpa_core.serving.state import following, journal
from dpa_core.serving.state.opening import open_state
from dpa_core.workspace import Workspace
from dpa_tasks.server.champions import LocalChampions, roles
from dpa_tasks.server.jobs import Jobs

_CHAMPION_SECONDS = 2
_MEND_SECONDS = 0.5
_EXPIRY_SECONDS, _RETRY_SECONDS = 3600, 5
_BURST = 10
"""After a quiet spell, this many batches are stored at once, so that a trial shows its events quickly."""


class Keeper:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._state = open_state(workspace)
        self._champions = LocalChampions(workspace.home)
        self._store_at = -float("inf")
        self._followed: tuple[object, ...] = ()

    def copy_champions(self) -> None:
        self._champions.update(self._workspace)

    def mend(self) -> None:
        self._state.mend()

    def store_events(self) -> None:
        now, interval = time.monotonic(), self._workspace.settings.serving.store_every_seconds
        if now >= self._store_at and self._state.waiting():
            journal.drain(self._state, self._workspace.events, self._workspace.settings.currency)
            self._store_at = max(self._store_at, now - _BURST * interval) + interval

    def follow_events(self) -> None:
        workspace = self._workspace
        marks = workspace.events.newest_batch(), workspace.events.revision(), workspace.editions.newest()
        if ((generation := self._state.generation), *marks) != self._followed:
            following.follow(self._state, workspace.described_events(), clock.now())
            self._followed = generation, *marks

    def expire(self) -> None:
        self._state.expire(clock.now())


def _keep(workspace: Workspace) -> None:
    """Says so on standard output once the champions and the history have each had a first try."""
    LocalChampions(workspace.home).keep_only(roles(workspace))
    keeper, jobs = Keeper(workspace), Jobs(workspace.home)
    first_tries = [
        jobs.repeat("Copying the champions", keeper.copy_champions, _CHAMPION_SECONDS),
        jobs.repeat("Following the event store", keeper.follow_events, 1),
    ]
    jobs.repeat("Storing events", keeper.store_events, 1)
    if workspace.settings.stores.redis:
        jobs.repeat("Bringing Redis up to date", keeper.mend, _MEND_SECONDS)

    def announce() -> None:
        for tried in first_tries:
            tried.wait()
        print(flush=True)
        jobs.repeat("Expiring history", keeper.expire, _EXPIRY_SECONDS, _RETRY_SECONDS)

    threading.Thread(target=announce, daemon=True).start()
    sys.stdin.buffer.read()


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the server
    logging.basicConfig(format="%(message)s")
    logging.getLogger("dpa_tasks").setLevel(logging.INFO)
    logging.getLogger("urllib3").setLevel(logging.ERROR)  # it would log each retry while MLflow is down
    os.nice(5)
    _keep(Workspace.open())
    os._exit(0)  # every job is safe to cut short, and one may be waiting for MLflow
