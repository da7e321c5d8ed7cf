"""Backfills, retractions and decisions about held windows."""

import pytest

from dpa_core.clock import DAY
from dpa_core.errors import DpaError
from dpa_core.store.versions import Version
from dpa_core.training.holds import decide, list_windows
from dpa_core.training.retracting import retract_batch
from dpa_core.training.rewinding import rewind
from dpa_core.workspace import Workspace
from dpa_tasks import pipeline
from tests.scenario import T0, WINDOW, advance, at, configure, held_windows, load, score, steady
from tests.servers.stores import on_both


@pytest.fixture
def clean(tmp_path):
    return Workspace.create(tmp_path / "clean")


def backfill(workspace, windows):
    for window in windows:
        start, end = at(window * WINDOW), at((window + 1) * WINDOW)
        pipeline.train(workspace, pipeline.validate(workspace, "click", end, review_from=start))
    return workspace.ledger("click").head()


def retract(workspace, batch, partial_history=False):
    return retract_batch(workspace, batch, "bad", "ann", partial_history)


def test_a_backfill_over_trained_windows_does_nothing_and_says_so(workspace, caplog):
    steady(workspace, range(4))
    head = backfill(workspace, [2, 0, 3, 1])
    steady(workspace, [9])
    caplog.set_level("INFO", "dpa_tasks")
    caplog.clear()

    assert backfill(workspace, range(4)) == head
    assert caplog.text.count("nothing to do") == 4


@pytest.mark.parametrize("order", [[0, 1, 2, 3, 4], [4, 3, 2, 1, 0], [2, 4, 0, 3, 1]])
@pytest.mark.parametrize("learned_late", [False, True])
def test_a_backfill_over_changed_windows_gives_the_clean_result(workspace, clean, order, learned_late):
    for each in (workspace, clean):
        steady(each, range(6), event_id=range(12_000))
    backfill(workspace, range(5))
    for each in (workspace, clean):
        load(each, "impressions", timestamp=3 * WINDOW + 1, product_id="late")
        load(each, "clicks", timestamp=WINDOW + 9, impression_id=2000)
    if learned_late:
        advance(workspace, "click", 6 * WINDOW)

    generation = backfill(workspace, order).generation

    assert backfill(workspace, order).generation == generation > 1
    assert advance(workspace, "click", 6 * WINDOW).events == advance(clean, "click", 6 * WINDOW).events
    assert score(workspace, "click") == score(clean, "click")


def test_a_retraction_rebuilds_only_the_models_that_learned_from_the_batch(workspace, clean):
    for each in (workspace, clean):
        steady(each, [0, 200, 300])
    load(workspace, "pixel", timestamp=0, action="purchase")
    bad = steady(workspace, [299], rate=0.06).batch
    for model in ("click", "lookalike"):
        advance(workspace, model, DAY if model == "lookalike" else 4 * DAY)

    assert retract(workspace, bad) == ["click"]

    assert advance(workspace, "lookalike", DAY).generation == 1
    head = advance(workspace, "click", 0)
    assert (head.generation, head.events) == (2, advance(clean, "click", 4 * DAY).events)
    assert score(workspace, "click") == score(clean, "click")
    assert advance(workspace, "click", 0) == head


@on_both
def test_a_retraction_between_validating_and_training_is_not_learned(workspace):
    steady(workspace, [0])
    bad = steady(workspace, [1]).batch
    run_id = pipeline.validate(workspace, "click", at(DAY))
    retract(workspace, bad)

    pipeline.train(workspace, run_id)

    assert workspace.ledger("click").head().events == 2000


@on_both
def test_retracting_everything_leaves_a_chain_that_can_start_again(workspace):
    bad = steady(workspace, [5]).batch
    advance(workspace, "click", DAY)
    retract(workspace, bad)
    assert advance(workspace, "click", DAY).events == 0

    steady(workspace, [0], per_window=50)

    assert advance(workspace, "click", DAY).events == 50


def test_a_rebuild_behind_retention_says_so_and_changes_nothing(workspace):
    old, bad = (steady(workspace, [window]).batch for window in (0, 300))
    steady(workspace, [301])
    head = advance(workspace, "click", 4 * DAY)
    workspace.events.delete_before("impressions", T0 + 2 * DAY, old)

    with pytest.raises(DpaError, match=r"retention has deleted .* --partial-history"):
        retract(workspace, bad)
    resized = configure(workspace, "[models.click.offset]\nsolo_size = 2")
    with pytest.raises(DpaError, match="vector sizes have changed, but retention"):
        advance(resized, "click", 4 * DAY)

    assert (workspace.ledger("click").head(), workspace.events.retractions()) == (head, [])
    pipeline.train(resized, pipeline.validate(resized, "click", at(0), partial_history=True))
    assert workspace.ledger("click").head().events == 4000


@on_both
def test_an_accepted_window_trains_once_and_a_skipped_one_never(workspace):
    steady(workspace, [0, 1, 4])
    steady(workspace, [2, 3], rate=0.2)
    assert held_windows(advance(workspace, "click", DAY)) == [2, 3]

    decide(workspace, "click", "accept", [T0 + 2 * WINDOW + 5], "ann", "a real sale")
    decide(workspace, "click", "skip", None, "bob")

    for restate_from in (None, None, 0):
        head = advance(workspace, "click", DAY, restate_from)
        assert (held_windows(head), head.events, head.positives) == ([3], 8000, 700)
    accepted, skipped = list_windows(workspace, "click")
    assert (accepted.state, skipped.state, skipped.decision.by) == ("accepted", "skipped", "bob")
    assert "a real sale" in str(accepted.decision)
    with pytest.raises(DpaError, match="is learned"):
        decide(workspace, "click", "skip", [accepted.start], "bob")
    with pytest.raises(DpaError, match="is not held"):
        decide(workspace, "click", "accept", [T0], "bob")


def test_a_skip_between_validating_and_training_is_respected(workspace):
    steady(workspace, [0, 1])
    steady(workspace, [2], rate=0.3)
    advance(workspace, "click", DAY)
    (window,) = decide(workspace, "click", "accept", None, "ann")
    run_id = pipeline.validate(workspace, "click", at(DAY))
    decide(workspace, "click", "skip", [window], "bob")

    pipeline.train(workspace, run_id)

    assert workspace.ledger("click").head().events == 4000


def test_a_rollback_keeps_out_thinly_spread_conversions_and_keeps_their_clicks(workspace):
    load(
        workspace,
        "clicks",
        timestamp=[0, DAY, 2 * DAY],
        event_id=["a", "b", "c"],
        converted_at=[1, None, None],
    )
    version = Version(1, 1, "", advance(workspace, "conversion", 3 * DAY))
    load(workspace, "conversions", timestamp=3 * DAY, click_id=["a", "b", "c"])
    advance(workspace, "conversion", 4 * DAY)

    rewind(workspace, "conversion", version, "ann")
    decide(workspace, "conversion", "skip", None, "ann")

    for restate_from in (None, 0):
        head = advance(workspace, "conversion", 4 * DAY, restate_from)
        assert (head.events, head.positives) == (4, 1)


def test_lookalike_days_that_are_accepted_together_each_get_their_negatives(workspace):
    load(workspace, "pixel", timestamp=[day * DAY for day in range(4)] * 200, action="purchase")
    version = Version(1, 1, "", advance(workspace, "lookalike", DAY))
    clean = advance(workspace, "lookalike", 4 * DAY).events, score(workspace, "lookalike")
    rewind(workspace, "lookalike", version, "ann")
    advance(workspace, "lookalike", 4 * DAY)

    decide(workspace, "lookalike", "accept", None, "ann")

    assert (advance(workspace, "lookalike", 4 * DAY).events, score(workspace, "lookalike")) == clean
