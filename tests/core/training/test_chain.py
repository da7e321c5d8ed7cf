"""What every model promises of its chain. A new model is tested by being in `RECIPES`."""

import numpy as np
import polars as pl
import pytest
import sqlalchemy as sa

from dpa_core.clock import DAY, HOUR
from dpa_core.errors import DpaError
from dpa_core.feeds.ingest import ingest_frame
from dpa_core.offset.model import OffsetModel
from dpa_core.simulation.traffic import Market
from dpa_core.store.ledger import Ledger
from dpa_core.store.schema.ledger import steps
from dpa_core.workspace import RECIPES, Workspace
from dpa_tasks import pipeline
from tests.scenario import T0, WINDOW, advance, at, configure, held_windows, load, score, snapshot_of, steady
from tests.servers.stores import on_both

every_model = pytest.mark.parametrize("model", RECIPES)
MARKET = Market(products=30, users=500, opens_at=T0)
PROBE = MARKET.traffic(T0, T0 + HOUR, 200).impressions.drop("timestamp").cast(pl.String)


def deliver(workspace, start, end):
    for kind, events in MARKET.traffic(T0 + start, T0 + end, 400).by_kind().items():
        if kind == "pixel":  # of an order's two reports, the one that stands depends on the batches
            events = events.filter(pl.col("event_id").str.contains("session"))
        ingest_frame(workspace.events, kind, events)


def fingerprint(workspace, model):
    head, snapshot = workspace.ledger(model).head(), snapshot_of(workspace, model)
    return head.events, head.positives, snapshot.score(PROBE).tolist(), snapshot.products.rows()


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    """Each model after one catch-up over three days that were all there on time."""
    workspace = Workspace.create(tmp_path_factory.mktemp("clean"))
    deliver(workspace, 0, 3 * DAY)
    return {model: advance(workspace, model, 3 * DAY) and fingerprint(workspace, model) for model in RECIPES}


@every_model
def test_many_runs_over_other_files_equal_one_catch_up(workspace, model, clean):
    for start, end in [(40 * HOUR, 3 * DAY), (0, 7 * HOUR), (7 * HOUR, 40 * HOUR)]:
        deliver(workspace, start, end)
    for until in (WINDOW, 13 * HOUR, 13 * HOUR + WINDOW, 2 * HOUR, DAY, 55 * HOUR, 3 * DAY):
        advance(workspace, model, until)

    assert fingerprint(workspace, model) == clean[model]


@every_model
@pytest.mark.parametrize("missing_day", [0, 1, 2])
def test_imported_history_rebuilds_to_the_clean_result(workspace, model, clean, missing_day):
    for day in {0, 1, 2} - {missing_day}:
        deliver(workspace, day * DAY, (day + 1) * DAY)
    advance(workspace, model, 3 * DAY)
    deliver(workspace, missing_day * DAY, (missing_day + 1) * DAY)

    head = advance(workspace, model, DAY)

    assert head.generation == 2
    assert fingerprint(workspace, model) == clean[model]


@every_model
def test_a_try_that_died_after_a_checkpoint_is_resumed(workspace, model, clean, monkeypatch):
    deliver(workspace, 0, 3 * DAY)
    run_id = pipeline.validate(workspace, model, at(3 * DAY))
    commit = Ledger.commit

    def commit_and_die(*arguments):
        commit(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Ledger, "commit", commit_and_die)
        pipeline.train(workspace, run_id)
    assert workspace.ledger(model).head().position.marks.end == T0 + DAY

    assert pipeline.train(workspace, run_id) == run_id
    assert fingerprint(workspace, model) == clean[model]


@every_model
@pytest.mark.parametrize("tune", [True, False])
def test_tuning_mends_a_reckless_step_unless_it_is_off(workspace, model, tune):
    reckless = "step_size = 3\nscalar_step_size = 3"
    off = "" if tune else f"[models.{model}]\ntune = false\n"
    workspace = configure(workspace, f"{off}[models.{model}.offset]\n{reckless}")
    for kind, events in (
        MARKET.traffic(T0, T0 + DAY, 20_000 if model == "conversion" else 2000).by_kind().items()
    ):
        ingest_frame(workspace.events, kind, events)

    head = advance(workspace, model, DAY)

    entries = [entry for entry in workspace.ledger(model).lineage(head, 0) if entry.result.events]
    rates = entries[-1].result.rates
    assert rates.step_size < 1 if tune else rates is None


@on_both
def test_a_plan_that_another_run_overtook_is_made_again(workspace):
    steady(workspace, range(4))
    older, newer = (pipeline.validate(workspace, "click", at(windows * WINDOW)) for windows in (2, 4))

    pipeline.train(workspace, newer)
    head = workspace.ledger("click").head()

    assert pipeline.train(workspace, older) != older
    assert workspace.ledger("click").head() == head
    assert head.events == 8000


@on_both
def test_a_straggler_trains_in_the_next_step_and_a_restatement_puts_it_in_its_own(workspace, tmp_path):
    on_time = Workspace.create(tmp_path / "on_time")
    for each in (workspace, on_time):
        steady(each, range(4))
    advance(workspace, "click", 3 * WINDOW)
    for each in (workspace, on_time):
        load(each, "impressions", timestamp=WINDOW + 7, clicked=1)
        head = advance(each, "click", 4 * WINDOW)
        assert (head.generation, head.events) == (1, 8001)
    assert score(workspace, "click") != score(on_time, "click")

    head = advance(workspace, "click", 0, restate_from=WINDOW)

    assert (head.generation, head.events) == (2, 8001)
    assert score(workspace, "click") == score(on_time, "click")


def test_other_features_rebuild_from_history(workspace):
    steady(workspace, range(2), weather=["sun"] * 19 + ["rain"] + (["sun"] * 19 + ["rain"]) * 199)
    advance(workspace, "click", DAY)
    workspace = configure(workspace, '[models.click]\nuser_features = ["weather", "absent"]')

    head = advance(workspace, "click", DAY)

    assert (head.generation, head.events, workspace.recipe("click").features.user) == (2, 4000, ("weather",))
    sun, rain = score(workspace, "click", weather=["sun", "rain"])
    assert sun < 0.05 < 0.5 < rain


@on_both
def test_a_held_window_is_left_out_until_its_clicks_come(workspace):
    steady(workspace, [0, 1, 2, 4])
    steady(workspace, [3], rate=0, event_id=range(2000))
    head = advance(workspace, "click", 5 * WINDOW)
    assert (held_windows(head), head.events, head.positives) == ([3], 8000, 400)

    load(workspace, "clicks", timestamp=4 * WINDOW, impression_id=range(0, 2000, 25))
    steady(workspace, [5])
    head = advance(workspace, "click", 6 * WINDOW)

    assert (held_windows(head), head.generation, head.events, head.positives) == ([], 1, 12_000, 580)


@on_both
def test_late_events_are_judged_against_their_own_window(workspace):
    steady(workspace, range(4))
    advance(workspace, "click", 4 * WINDOW)
    load(workspace, "impressions", timestamp=range(2 * WINDOW, 2 * WINDOW + 200), clicked=1)
    steady(workspace, [4], per_window=6000)

    head = advance(workspace, "click", 5 * WINDOW)

    assert (held_windows(head), head.events, head.positives) == ([2], 14_000, 700)


@on_both
def test_empty_windows_are_one_row_and_leave_an_old_model_as_it_was(workspace):
    steady(workspace, [0])
    trained = advance(workspace, "click", WINDOW)
    for days in (1, 100, 300):
        head = advance(workspace, "click", days * DAY)

    assert (head.position.marks.end, head.checkpoint) == (T0 + 300 * DAY, trained.checkpoint)
    with workspace.database.read() as connection:
        assert connection.scalar(sa.select(sa.func.count()).select_from(steps)) == 2


def test_values_unseen_for_a_month_of_data_are_evicted(workspace):
    workspace = configure(workspace, "[models.click.offset]\nown_vector_after = 0")
    load(workspace, "impressions", timestamp=0, product_id="gone")
    load(workspace, "impressions", timestamp=np.arange(1, 32) * DAY, product_id="stays")

    advance(workspace, "click", 31 * DAY)
    assert snapshot_of(workspace, "click").products.height == 2
    advance(workspace, "click", 32 * DAY)
    assert snapshot_of(workspace, "click").products["product_id"].to_list() == ["stays"]


@on_both
def test_a_diverged_state_is_never_a_parent(workspace, monkeypatch):
    steady(workspace, range(2))
    head = advance(workspace, "click", WINDOW)
    monkeypatch.setattr(OffsetModel, "is_finite", lambda self: False)

    with pytest.raises(DpaError, match="diverged"):
        advance(workspace, "click", 2 * WINDOW)

    assert workspace.ledger("click").head() == head
