"""What stays of a chain, on either back end."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dpa_core.chain.steps import Marks, Position
from dpa_core.clock import DAY, HOUR
from dpa_core.retention.checkpoints import drop_checkpoints
from dpa_core.retention.ledger import drop_abandoned_steps, drop_runs
from dpa_core.retention.reports import delete_pages, unlist_reports
from dpa_core.retention.thinning import thin
from dpa_core.retention.versions import listed_versions, unlist_versions
from dpa_core.store.ledger import Head
from dpa_core.store.runs import Request
from dpa_core.training.holds import decide
from dpa_core.training.trainer import Trainer
from dpa_tasks import pipeline
from dpa_tasks.pipeline.planning import plan_run
from tests.scenario import T0, WINDOW, advance, at, configure, held_windows, score, steady
from tests.servers.stores import on_both, put, stored

pytestmark = pytest.mark.usefixtures("shared_registry")

TIGHT = """[retention]
recent_versions = 2
version_days = 2
recent_checkpoints = 1
checkpoint_days = 2
run_days = 1
"""


def daily(workspace, days, **columns):
    steady(workspace, [96 * day for day in days], per_window=100, **columns)


def checkpoint_days(workspace):
    """Of January, in which T0 is the 5th."""
    return [int(name.split("/")[2][6:8]) for name in stored(workspace, "checkpoints/click", "model.npz")]


def numbers(workspace):
    return [version.number for version in listed_versions(workspace, "click")]


@given(st.lists(st.integers(0, 10 * 24), max_size=30).map(sorted), st.integers(1, 5), st.integers(0, 12))
def test_thinning_keeps_the_newest_and_the_last_of_each_recent_day(hours, newest, days):
    heads = {
        index: Head(1, Position(0, Marks(1000 * DAY, 1), newest_window=hour * HOUR), "")
        for index, hour in enumerate(hours)
    }

    kept = thin(heads, newest, days)

    for index, hour in enumerate(hours):
        ends_its_day = all(later // 24 > hour // 24 for later in hours[index + 1 :])
        is_recent = hours[-1] // 24 - hour // 24 < days
        assert (index in kept) == (len(hours) - index <= newest or (ends_its_day and is_recent))


@on_both
def test_versions_are_thinned_by_the_datas_time_and_their_rulings(workspace, publish):
    workspace = configure(workspace, TIGHT)
    windows = [0, 1, 96, 97, 192, 193, 194, 195, 196]
    steady(workspace, windows, per_window=100)
    for window in windows[:-2]:
        publish(workspace, (window + 1) * WINDOW)
    publish(workspace, 196 * WINDOW, gate="refused")
    publish(workspace, 300 * DAY, gate="refused")

    unlist_versions(workspace, "click", champion=7, spared={1})

    # Spared, yesterday's last, the two newest promoted, and the newest.
    assert numbers(workspace) == [1, 4, 6, 7, 9]


@on_both
def test_a_rebuild_behind_the_kept_checkpoints_gives_the_same_model(workspace, publish):
    workspace = configure(workspace, TIGHT)
    daily(workspace, range(6))
    publish(workspace, DAY)
    publish(workspace, 300 * DAY)
    before = score(workspace, "click")

    assert drop_checkpoints(workspace, "click") == 3

    assert len(checkpoint_days(workspace)) == 3  # the first version's, and those of the last two days
    assert drop_checkpoints(workspace, "click") == 0
    assert advance(workspace, "click", 300 * DAY, restate_from=3 * DAY).generation == 2
    assert np.array_equal(score(workspace, "click"), before)


@on_both
def test_a_checkpoint_that_several_steps_name_is_unlisted_from_all(workspace, publish):
    workspace = configure(workspace, TIGHT)
    daily(workspace, [0, 3, 4])
    shared = advance(workspace, "click", WINDOW).checkpoint
    assert advance(workspace, "click", 2 * DAY).checkpoint == shared
    publish(workspace, 5 * DAY)

    drop_checkpoints(workspace, "click")

    assert not workspace.files.has_folder(shared)
    assert shared not in {head.checkpoint for head in workspace.ledger("click").heads()}


@on_both
def test_runs_that_are_planned_or_not_yet_registered_keep_their_checkpoints(workspace):
    workspace = configure(workspace, TIGHT)
    daily(workspace, range(7))
    unregistered = advance(workspace, "click", DAY).checkpoint
    advance(workspace, "click", 7 * DAY)
    planned = pipeline.validate(workspace, "click", at(7 * DAY), restate_from=at(3 * DAY))

    assert drop_checkpoints(workspace, "click") == 3

    assert workspace.files.has_folder(unregistered)
    assert pipeline.train(workspace, planned) == planned
    assert workspace.ledger("click").head().events == 700


@on_both
def test_the_checkpoint_before_a_retracted_batch_waits_for_the_rebuild(workspace, publish):
    workspace = configure(workspace, TIGHT)
    for days in (range(4), [4], range(5, 8)):
        daily(workspace, days)
    publish(workspace, 8 * DAY)
    workspace.events.retract(2, "a test", "us")

    drop_checkpoints(workspace, "click")

    plan = workspace.runs.get(plan_run(workspace, "click", Request(T0 + 8 * DAY))).plan
    assert plan.rebuild and plan.parent.events > 0
    assert workspace.files.has_folder(plan.parent.checkpoint)


@on_both
def test_a_folder_left_by_a_kill_goes_once_it_is_old(workspace, publish, days_pass):
    daily(workspace, [0])
    publish(workspace, DAY)
    stray = "checkpoints/click/20260105T0015-killed"
    put(workspace.files, f"{stray}/model.npz", "half")

    assert drop_checkpoints(workspace, "click") == 0
    days_pass(1)
    assert drop_checkpoints(workspace, "click") == 1
    assert not workspace.files.has_folder(stray) and len(checkpoint_days(workspace)) == 1


@on_both
def test_abandoned_steps_stay_while_a_version_descends_from_them(workspace, publish):
    workspace = configure(workspace, TIGHT)
    steady(workspace, range(5), per_window=100)
    ledger = workspace.ledger("click")
    old = publish(workspace, 2 * WINDOW)
    unregistered = plan_run(workspace, "click", Request(T0 + 3 * WINDOW))
    pipeline.train(workspace, unregistered)
    publish(workspace, 3 * WINDOW, restate_from=0)
    lineage = ledger.lineage(old.head, 0)

    assert drop_abandoned_steps(workspace, "click") == 1
    assert ledger.lineage(old.head, 0) == lineage and len(lineage) == 2

    publish(workspace, 4 * WINDOW)
    unlist_versions(workspace, "click", champion=3, spared=())
    assert drop_abandoned_steps(workspace, "click") == 2
    assert len(ledger.verdicts(ledger.head(), 0)) == 4


@on_both
def test_old_runs_go_unless_a_step_points_to_them(workspace, days_pass):
    daily(workspace, [0])
    advance(workspace, "click", WINDOW)
    advance(workspace, "click", WINDOW)
    pipeline.validate(workspace, "click", at(DAY))

    assert drop_runs(workspace, "click") == 0
    days_pass(15)
    assert drop_runs(workspace, "click") == 2
    assert workspace.runs.get(1).outcome.head.events == 100


@on_both
def test_the_stale_plan_of_a_run_that_died_is_emptied_and_its_retry_plans_again(workspace, days_pass):
    daily(workspace, [0, 1])
    died = pipeline.validate(workspace, "click", at(WINDOW))
    plan = workspace.runs.get(died).plan
    Trainer(workspace.recipe("click"), workspace.ledger("click"), workspace.files, None).follow(
        died, plan, plan.parent
    )
    advance(workspace, "click", 2 * DAY)
    days_pass(15)

    drop_runs(workspace, "click")

    assert workspace.runs.get(died).plan.steps == ()
    assert pipeline.train(workspace, died) != died
    assert workspace.ledger("click").head().events == 200


@on_both
def test_the_page_of_a_held_window_stays_until_it_is_skipped(workspace, publish):
    workspace = configure(workspace, TIGHT)
    steady(workspace, range(4))
    steady(workspace, [4], rate=0.5)
    steady(workspace, [5, 300, 301])
    made = [publish(workspace, windows * WINDOW) for windows in (4, 5, 6, 301, 302)]
    assert held_windows(made[-1].head) == [4]
    pages = [workspace.runs.get(each.run_id).validation.data_docs for each in made]
    unlist_versions(workspace, "click", champion=5, spared={1})

    assert delete_pages(workspace, "click", unlist_reports(workspace, "click")) == 1

    assert workspace.files.missing(pages) == [pages[2]]
    assert workspace.runs.get(made[2].run_id).validation.data_docs is None
    decide(workspace, "click", "skip", None, "us")
    assert delete_pages(workspace, "click", unlist_reports(workspace, "click")) == 1
    assert workspace.files.missing(pages) == pages[1:3]
