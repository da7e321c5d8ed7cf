import pytest

from dpa_core import clock
from dpa_core.store.runs import Request
from dpa_core.store.versions import Version
from dpa_tasks import pipeline
from dpa_tasks.pipeline.planning import plan_run
from tests.scenario import T0


@pytest.fixture
def publish():
    """Trains, and records a version and its ruling in the ledger as the pipeline does, with no MLflow."""

    def run(workspace, until, gate="promoted", model="click", restate_from=None):
        restate = None if restate_from is None else T0 + restate_from
        request = Request(T0 + until, restate)
        run_id = pipeline.train(workspace, plan_run(workspace, model, request))
        ledger, versions = workspace.ledger(model), workspace.versions(model)
        number = versions.newest().number + 1 if versions.newest() else 1
        versions.add(Version(number, run_id, f"key {number}", ledger.head(), gate))
        ledger.mark_logged(run_id, ledger.head())
        return versions.get(number)

    return run


@pytest.fixture
def days_pass(monkeypatch):
    def skip(days):
        later = clock.now() + int(days * clock.DAY)
        monkeypatch.setattr(clock, "now", lambda: later)

    return skip
