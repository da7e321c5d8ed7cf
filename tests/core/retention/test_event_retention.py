"""The click model looks back 61 days: 30 for a slow click, 30 for its history, and one for skewed clocks."""

from dpa_core.clock import DAY, HOUR
from dpa_core.feeds.ingest import ingest_frame
from dpa_core.retention.checkpoints import drop_checkpoints
from dpa_core.retention.events import find_cuts
from dpa_core.simulation.traffic import Market
from dpa_core.training.holds import decide
from dpa_core.workspace import RECIPES, Workspace
from tests.scenario import T0, WINDOW, configure, held_windows, load, snapshot_of, steady
from tests.servers.stores import on_both


def days(workspace, *numbers, **columns):
    """A batch each. None is clicked, so that the conversion model has no events."""
    for day in numbers:
        load(workspace, "impressions", timestamp=[day * DAY + second for second in range(10)], **columns)


def cut(workspace, retention, kind="impressions"):
    (found,) = [each for each in find_cuts(workspace, retention) if each.kind == kind]
    return (found.time - T0) // DAY, found.needed_by


def test_the_retention_counts_from_the_newest_event_and_not_from_the_clock(workspace, publish):
    days(workspace, 0, 100, 200)
    publish(workspace, 300 * DAY)

    assert cut(workspace, 90) == (110, None)
    assert find_cuts(workspace, 200) == []


def test_a_short_retention_leaves_what_the_model_looks_back_on(workspace, publish):
    days(workspace, 0, 100, 200)
    publish(workspace, 300 * DAY)

    assert cut(workspace, 1) == (139, "the click model")


def test_a_model_that_has_not_trained_keeps_all_its_events(workspace, publish):
    days(workspace, 0, 100, 200, clicked=True)
    publish(workspace, 201 * DAY)

    assert cut(workspace, 90) == (-61, "the conversion model, which has not trained yet")


def test_events_after_the_chains_end_stay(workspace, publish):
    days(workspace, 0, 100, 200)
    publish(workspace, 50 * DAY)

    assert cut(workspace, 90) == (-61, "the click model")


def test_late_events_stay_until_they_are_learned(workspace, publish):
    days(workspace, 0, 200)
    publish(workspace, 201 * DAY)
    days(workspace, 100)

    assert cut(workspace, 90) == (39, "the click model")


@on_both
def test_what_a_rollback_would_learn_again_stays(workspace, publish):
    days(workspace, 0, 100, 200)
    publish(workspace, 101 * DAY)
    publish(workspace, 201 * DAY)

    assert cut(workspace, 90) == (39, "a rollback to click version 1")


def test_a_held_window_stays_until_it_is_skipped(workspace, publish):
    steady(workspace, range(4))
    steady(workspace, [4], rate=0.5)
    steady(workspace, [200 * 96])
    assert held_windows(publish(workspace, 201 * DAY).head) == [4]
    publish(workspace, 201 * DAY, model="conversion")

    assert cut(workspace, 90) == (-61, "the held click window from 2026-01-05T01:00:00Z")
    decide(workspace, "click", "skip", [T0 + 4 * WINDOW], "us")
    assert cut(workspace, 90) == (110, None)


@on_both
def test_clicks_and_their_impressions_outlast_the_conversion_window(workspace, publish):
    for day in (0, 170, 200):
        load(workspace, "impressions", timestamp=[day * DAY], event_id=f"i{day}")
        load(workspace, "clicks", timestamp=[day * DAY + 1], event_id=f"c{day}", impression_id=f"i{day}")
    for model in ("click", "conversion"):
        publish(workspace, 200 * DAY + DAY // 4, model=model)

    deleted = [
        workspace.events.delete_before(each.kind, each.time, each.batch) for each in find_cuts(workspace, 1)
    ]

    assert deleted == [1, 1]
    load(workspace, "conversions", timestamp=[200 * DAY], click_id="c170")
    assert publish(workspace, 201 * DAY, model="conversion").head.positives == 1


@on_both
def test_the_first_checkpoint_past_the_horizon_stays(workspace, publish):
    workspace = configure(workspace, "[retention]\nrecent_checkpoints = 1\ncheckpoint_days = 1")
    days(workspace, 0, 50, 120, 150, 200)
    publish(workspace, 201 * DAY)
    for each in find_cuts(workspace, 90):
        workspace.events.delete_before(each.kind, each.time, each.batch)

    drop_checkpoints(workspace, "click")

    kept = {(head.position.newest_window - T0) // DAY for head in workspace.ledger("click").heads()}
    assert kept == {150, 200}  # day 50 is deleted, and a rebuild looks 61 days back


def test_deleting_all_that_may_go_changes_nothing_that_is_learned_afterwards(tmp_path, publish):
    market = Market(users=100, opens_at=T0)
    visits = [market.traffic(T0 + day * DAY, T0 + day * DAY + HOUR, 2000) for day in (0, 45, 70, 72)]
    settings = "[models.lookalike]\nnegatives_per_product = 20\nthreshold_users = 100"

    def scores(name, deleting):
        workspace = configure(Workspace.create(tmp_path / name), settings)
        for traffic, until in zip(visits, (None, None, 71, 73), strict=True):
            if until == 73 and deleting:
                cuts = find_cuts(workspace, 1)
                assert sum(workspace.events.delete_before(c.kind, c.time, c.batch) for c in cuts) > 2000
            for kind, events in traffic.by_kind().items():
                if events.height:
                    ingest_frame(workspace.events, kind, events)
            for model in RECIPES if until else ():
                assert publish(workspace, until * DAY, model=model).head.generation == 1
        snapshots = [snapshot_of(workspace, model) for model in RECIPES]
        probe = visits[-1].impressions.cast(str)
        return [(each.score(probe).tolist(), each.products.rows()) for each in snapshots]

    assert scores("thinned", deleting=True) == scores("whole", deleting=False)
