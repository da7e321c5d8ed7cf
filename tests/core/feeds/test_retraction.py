import polars as pl
import pytest

from dpa_core.clock import DAY, SECOND
from dpa_core.errors import DpaError
from dpa_core.store.compaction import compact
from dpa_core.store.events import Selection
from dpa_core.store.revisions import Retraction

START = 1_767_225_600


def log(*rows, extra=""):
    """Rows of an id, a product and seconds after the start."""
    lines = [
        f"{event},shop,{product},{START + second}" + ",1" * bool(extra) for event, product, second in rows
    ]
    return "\n".join(["event_id,advertiser_id,product_id,timestamp" + f",{extra}" * bool(extra), *lines])


BAD = log(("a", "wrong", 1), ("b", "wrong", 2))
LATER = log(("a", "right", 1), ("c", "new", 3), ("", "no id", 4))


@pytest.mark.parametrize("compacted", [False, True])
def test_a_retracted_batch_is_invisible_to_every_read(workspace, load, compacted):
    store = workspace.events
    load(log(("x", "p", 5)))
    load(log(("a", "p", 1), ("b", "p", 9), extra="clicked"))
    if compacted:
        assert compact(store) == 2
    retraction = store.retract(2, "bots", "ana")
    assert retraction == Retraction(1, 2, frozenset({"impressions", "clicks"}), (START + 1) * SECOND)
    assert (store.retractions(), store.retractions(1), store.revision()) == ([retraction], [], 1)
    everything = Selection(store.newest_batch())
    assert everything.batch == 2
    assert pl.concat(store.scan("impressions", ["event_id"], everything))["event_id"].to_list() == ["x"]
    assert store.find("impressions", pl.Series(["a", "x"]), [], everything)["event_id"].to_list() == ["x"]
    assert store.span("impressions", everything) == ((START + 5) * SECOND,) * 2
    assert [store.count(kind, everything) for kind in ("impressions", "clicks")] == [1, 0]
    assert "clicked" not in store.columns("impressions", 2)
    again = load(log(("a", "p", 1), ("b", "p", 9), extra="clicked"))
    assert (again.accepted, again.batch) == (2, 3)


def test_retracting_twice_or_nothing_is_refused(workspace, load):
    load(BAD)
    workspace.events.retract(1, "", "")
    for batch, message in [(1, "already retracted"), (2, "no batch 2"), (0, "no batch 0")]:
        with pytest.raises(DpaError, match=message):
            workspace.events.retract(batch, "", "")
    assert workspace.events.revision() == 1


def test_a_retracted_file_may_be_read_in_another_way(workspace, load):
    load(BAD)
    mapping = '[values.product_id]\nwrong = "right"'
    with pytest.raises(DpaError, match="dpa retract 1"):
        load(BAD, mapping=mapping)
    workspace.events.retract(1, "", "")
    assert load(BAD, mapping=mapping).accepted == 2


def test_loading_a_later_file_again_stores_only_what_the_retraction_took(workspace, load, stored):
    store = workspace.events
    load(BAD)
    load(LATER, name="later.csv")
    assert load(log(("b", "right", 2)), name="all-duplicates.csv").batch is None
    load(log(("c", "new", 3), ("d", "new", 5)), name="unrelated.csv")
    store.retract(1, "", "")
    assert store.batches_with_duplicates_after(1) == ["later.csv", "all-duplicates.csv"]
    reports = [load(LATER, name="later.csv") for _ in range(2)]
    assert [(report.accepted, report.duplicates) for report in reports] == [(1, 2), (0, 3)]
    assert load(log(("b", "right", 2))).accepted == 1
    assert stored()["product_id"].to_list() == ["right", "right", "new", "no id", "new"]


@pytest.mark.parametrize("second", [2, 3])
def test_either_load_of_a_completed_file_can_be_retracted_and_made_good(workspace, load, stored, second):
    load(BAD)
    load(LATER)
    workspace.events.retract(1, "", "")
    load(LATER)
    workspace.events.retract(second, "", "")
    load(LATER)
    assert stored()["product_id"].to_list() == ["right", "new", "no id"]


def test_a_file_that_retention_deleted_is_still_known(workspace, load):
    store = workspace.events
    load(BAD)
    load(LATER)
    assert store.delete_before("impressions", START * SECOND + DAY, 2) == 4
    assert load(LATER).accepted == 0
    assert store.retract(1, "", "").first_time == (START + 1) * SECOND
    assert load(LATER).accepted == 0


def test_a_batch_is_found_by_number_or_by_an_unambiguous_name(workspace, load):
    store = workspace.events
    for event, name in enumerate(["a.csv", "b.csv", "a.csv"]):
        load(log((event, "p", 1)), name=name)
    assert [store.find_batch(text) for text in ("3", "b.csv", "inbox/done/b.csv")] == [3, 2, 2]
    with pytest.raises(DpaError, match=r"2 batches came from 'a.csv'.* 1 \(1 impressions.*; 3 \("):
        store.find_batch("a.csv")
    for unknown in ("4", "c.csv", "9" * 30):
        with pytest.raises(DpaError, match="No batch"):
            store.find_batch(unknown)
    store.retract(3, "", "")
    assert store.find_batch("a.csv") == 1
