import gzip
import json
import os

import numpy as np
import polars as pl
import pytest

from dpa_core.hashing import stable_hash
from dpa_core.store import id_index
from dpa_core.store.compaction import compact
from dpa_core.store.events import Selection
from dpa_tasks.forgetting import forget_users
from dpa_tasks.inbox import load_inbox
from dpa_tasks.ingest import ingest_file
from tests.kill_points import killed_copies

USER = "user-7f3a9"
SHOWN = "timestamp,event_id,advertiser_id,product_id,user_id,clicked\n"
LOGS = {
    "impressions": SHOWN
    + f"2024-01-01,gone-i1,a,p,{USER},0\n2024-01-01,gone-i2,a,p,{USER},1\n2024-01-01,i3,a,p,other,0\n"
    + f"2024-01-01,,a,p,,0\nsoon,i5,a,p,{USER},0\nsoon,i6,a,p,other,0\n"
    + f"2024-01-01,a,p,{USER},0,too,many,cells\n",
    "clicks": "timestamp,event_id,impression_id,converted_at\n"
    "2024-01-01,gone-c1,gone-i1,\n2024-01-01,,gone-i1,2024-01-02\n2024-01-01,c3,i3,\n",
    "conversions": "timestamp,event_id,click_id\n"
    "2024-01-02,gone-v1,gone-c1\n2024-01-02,gone-v2,gone-i2\n2024-01-02,v3,c3\n",
    "pixel": f"timestamp,advertiser_id,product_id,action,user_id\n2024-01-01,a,p,view,{USER}\n",
}
KEPT = {"impressions": ["", "i3"], "clicks": ["c3"], "conversions": ["v3"], "pixel": []}


def drop(workspace, kind, text, name="log.csv.gz"):
    path = workspace.home / "inbox" / kind / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(gzip.compress(text.encode()))
    os.utime(path, (0, 0))
    return path


def load(workspace, kind, text, **options):
    path = workspace.home.parent / "log.csv"
    path.write_text(text)
    return ingest_file(workspace, kind, path, **options)


def stored_ids(workspace):
    store = workspace.events
    frames = {kind: store.read(kind, ["event_id"], Selection(store.newest_batch())) for kind in LOGS}
    return {kind: sorted(events["event_id"].fill_null("")) for kind, events in frames.items()}


def files_with_traces(workspace):
    """Looks for the user's id and their events' ids in every file, decoded, and for hashes in the indexes."""
    hashes = stable_hash(pl.Series(["gone-i1", "gone-i2", "gone-c1", "gone-v1", "gone-r1"]))
    found = set()
    for path in filter(os.path.isfile, workspace.home.rglob("*")):
        content = path.read_bytes()
        if content.startswith(b"PAR1") and content.endswith(b"PAR1"):
            content = pl.read_parquet(path).write_csv().encode()
        elif path.suffix == ".gz":
            content = gzip.decompress(content)
        indexed = path.suffix == ".npy" and np.isin(hashes, np.load(path)[0]).any()
        if indexed or USER.encode() in content or b"gone-" in content:
            found.add(path)
    return found


@pytest.fixture
def history(workspace, monkeypatch):
    monkeypatch.setattr(id_index, "MAX_UNINDEXED_FILES", 1)
    for kind, text in LOGS.items():
        drop(workspace, kind, text)
    drop(workspace, "pixel", f"who\n{USER}\n", "refused.csv.gz")
    load_inbox(workspace)
    return workspace


def test_no_file_keeps_the_users_id(history):
    store = history.events
    # A retracted impression inside a compacted file, a click that points to it, and half a file.
    retracted = load(history, "impressions", f"{SHOWN}2024-01-01,gone-r1,a,p,{USER},0\n").batch
    load(history, "clicks", "timestamp,impression_id\n2024-01-01,gone-r1\n")
    compact(store)
    store.retract(retracted, "", "")
    (history.home / "events/impressions/2024-01-01/cut-off.parquet").write_text(f"PAR1 {USER}")
    before = files_with_traces(history)
    assert {path.suffix for path in before} == {".parquet", ".npy", ".jsonl", ".gz"}

    removed = forget_users(history, [USER])
    assert files_with_traces(history) == set()
    assert removed.events == {"impressions": 2, "clicks": 4, "conversions": 3, "pixel": 1}
    assert (removed.rejected_rows, removed.inbox_copies) == (2, 5)
    assert stored_ids(history) == KEPT
    everything = Selection(store.newest_batch())
    assert [store.count(kind, everything) for kind in LOGS] == [2, 1, 1, 0]
    assert store.find("clicks", pl.Series(["c3"]), [], everything)["_batch"].to_list() == [2]
    (rejects,) = history.home.glob("rejects/*/*")
    assert json.loads(rejects.read_text())["cells"]["event_id"] == "i6"


def test_only_a_forget_that_removes_events_raises_the_revision(history):
    forget_users(history, ["nobody"])
    assert history.events.revision() == 0
    forget_users(history, [USER])
    revision = history.events.revision()
    assert (revision > 0, forget_users(history, [USER]).events) == (True, {})
    assert history.events.revision() == revision


@pytest.mark.parametrize("retracted", [False, True])
def test_loading_the_logs_again_does_not_bring_the_user_back(history, retracted):
    forget_users(history, [USER])
    for batch in range(1, 5) if retracted else ():
        history.events.retract(batch, "", "")
    dry = load(history, "impressions", LOGS["impressions"], dry_run=True)
    assert (dry.accepted + dry.duplicates, dry.rejected, dry.forgotten) == (2, 3, 2)
    for kind, text in LOGS.items():
        drop(history, kind, text)
    messages = load_inbox(history).loaded
    assert [
        f"{count} of forgotten users" in text for count, text in zip((2, 2, 2, 1), messages, strict=True)
    ] == [True] * 4
    assert (stored_ids(history), files_with_traces(history)) == (KEPT, set())


def test_an_ingest_that_was_reading_during_the_forget_leaves_the_user_out(workspace):
    def forget_meanwhile(stage, _share):
        if stage == "reading":
            forget_users(workspace, [USER])

    report = load(workspace, "impressions", LOGS["impressions"], progress=forget_meanwhile)
    assert (report.accepted, report.forgotten, files_with_traces(workspace)) == (2, 2, set())


def test_an_id_that_now_stands_for_someone_elses_event_keeps_its_followers(workspace):
    load(workspace, "impressions", f"{SHOWN}2024-01-01,1,a,p,{USER},0\n")
    workspace.events.retract(1, "wrong users", "")
    load(workspace, "impressions", f"{SHOWN}2024-01-01,1,a,p,other,0\n2024-01-01,2,a,p,{USER},1\n")
    load(workspace, "clicks", "timestamp,event_id,impression_id\n2024-01-01,2,1\n")
    load(workspace, "conversions", "timestamp,event_id,click_id\n2024-01-01,3,2\n")
    forget_users(workspace, [USER])
    assert stored_ids(workspace) == {"impressions": ["1"], "clicks": ["2"], "conversions": ["3"], "pixel": []}


def test_a_forget_killed_at_any_step_is_finished_by_its_repeat(workspace, tmp_path_factory):
    for kind in ("impressions", "clicks"):
        drop(workspace, kind, LOGS[kind])
    load_inbox(workspace)
    copies = killed_copies(workspace, tmp_path_factory.mktemp("kills"), "forget", USER)
    assert {point for point, _ in copies} == {"fsync", "commit", "os.rename", "os.remove"}
    for _, copy in copies:
        forget_users(copy, [USER])
        assert (stored_ids(copy), files_with_traces(copy)) == (KEPT | {"conversions": []}, set())


def test_the_command_says_what_went_and_warns_of_ids_in_models(history, dpa):
    result = dpa("forget", USER, "nobody")
    assert (result.returncode, result.stderr) == (0, "")
    assert "impressions 2, clicks 3, conversions 3, pixel 1" in result.stdout
    assert "deleted whole from inbox/done and inbox/refused: 5" in result.stdout
    (history.home / "dpa.toml").write_text('[models.click]\nuser_features = ["user_id"]\n')
    assert "the click model has user_id as a feature" in dpa("forget", USER).stderr
    assert dpa("forget", " ").returncode == 1
