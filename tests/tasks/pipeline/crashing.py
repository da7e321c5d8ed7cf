"""What the child processes of test_crashes.py do. They fork from a server that has the slow imports."""

import os
import resource
import signal
from itertools import count

import sqlalchemy as sa

from dpa_core.workspace import Workspace
from dpa_tasks import pipeline
from dpa_tasks.registry.models import load_champion
from dpa_tasks.registry.tracking import Tracking


def run(home, until):
    pipeline.run(Workspace.open(home), "click", until)


def run_and_die(home, until, database, at_write):
    """SIGKILL, just before that transaction on that database would commit."""
    writes = count(1)

    @sa.event.listens_for(sa.Engine, "commit")
    def die(connection):
        raw = connection.connection.dbapi_connection
        changes, connection.info["changes"] = connection.info.get("changes", 0), raw.total_changes
        if (
            connection.engine.url.database.endswith(database)
            and raw.total_changes > changes
            and next(writes) == at_write
        ):
            os.kill(os.getpid(), signal.SIGKILL)

    run(home, until)


def run_on_a_full_disk(home, until, largest_file):
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file, largest_file))
    run(home, until)


def finish(home, until, results):
    import polars as pl

    run(home, until)
    workspace = Workspace.open(home)
    tracking, head = Tracking.connect(workspace), workspace.ledger("click").head()
    versions = tracking.client.search_model_versions("name = 'dpa-click'")
    scores = load_champion(tracking, "click").score(
        pl.DataFrame({"advertiser_id": ["shop"], "page_section": ["7"]})
    )
    results.put(
        (
            head.events,
            head.positives,
            scores.tolist(),
            len(versions),
            workspace.versions("click").last_move().pinned,
        )
    )
