"""Real kills and real failed writes."""

import os
import resource
import subprocess
import sys
from contextlib import contextmanager

import numpy as np
import polars as pl
import pytest
import sqlalchemy as sa

from dpa_core.store.compaction import compact
from dpa_core.store.events import Selection
from dpa_core.store.sweeping import sweep
from dpa_tasks.full_disk import full_disk
from dpa_tasks.inbox import load_inbox
from dpa_tasks.ingest import ingest_file
from tests.kill_points import killed_copies

HEADER = "timestamp,event_id,advertiser_id,product_id,clicked\n"
LOG = HEADER + "2024-01-01,1,a,p,1\n2024-01-01,,a,q,0\nsoon,3,a,r,0\n"


def drop(workspace, name, text):
    path = workspace.home / "inbox" / "impressions" / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    os.utime(path, (0, 0))
    return path


def products(workspace, kind="impressions"):
    store = workspace.events
    return sorted(store.read(kind, ["product_id"], Selection(store.newest_batch()))["product_id"])


def inbox_files(workspace, folder):
    return sorted(path.name for path in (workspace.home / "inbox" / folder).glob("*.csv"))


def test_an_ingest_killed_at_any_step_is_finished_by_the_next(workspace, tmp_path_factory):
    drop(workspace, "a.csv", LOG)
    drop(workspace, "b.csv", "no,such,columns\n1,2,3\n")
    assert workspace.events.newest_batch() == 0
    copies = killed_copies(workspace, tmp_path_factory.mktemp("kills"), "inbox")
    assert {point for point, _ in copies} == {"fsync", "commit", "os.rename"}
    assert {copy.events.newest_batch() for _, copy in copies} == {0, 1}
    for _, copy in copies:
        # The reason is written before the move, and a name that has one is never used again.
        refused = "2-b.csv" if any(copy.home.glob("inbox/refused/*/*.txt")) else "b.csv"
        assert (products(copy), products(copy, "clicks")) in [([], []), (["p", "q"], ["p"])]
        load_inbox(copy)
        sweep(copy.events, 0)
        assert (products(copy), products(copy, "clicks")) == (["p", "q"], ["p"])
        assert len(copy.events.find("clicks", pl.Series(["1"]), [], Selection(1))) == 1
        assert len(list(copy.home.rglob("*.parquet"))) == 2
        folders = ("impressions", "done/impressions", "refused/impressions")
        assert [inbox_files(copy, folder) for folder in folders] == [[], ["a.csv"], [refused]]


def test_a_compaction_killed_at_any_step_is_finished_by_the_next(workspace, tmp_path_factory):
    ingest_file(workspace, "impressions", drop(workspace, "a.csv", LOG))
    ingest_file(workspace, "impressions", drop(workspace, "b.csv", HEADER + "2024-01-01,2,a,s,0\n"))
    copies = killed_copies(workspace, tmp_path_factory.mktemp("kills"), "compact")
    assert [point for point, _ in copies] == ["fsync", "commit"] * 2
    for _, copy in copies:
        assert products(copy) == ["p", "q", "s"]
        compact(copy.events)
        sweep(copy.events, 0)
        assert products(copy) == ["p", "q", "s"]
        assert len(list(copy.home.glob("events/impressions/*/*.parquet"))) == 1


@contextmanager
def files_limited_to(size):
    """Python ignores SIGXFSZ, so a write past the limit fails as one to a full disk does."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def wide_log(rows):
    noise = np.random.default_rng(0).bytes
    return HEADER + "".join(f"2024-01-01,{n},a,{noise(16).hex()},{n % 2}\n" for n in range(rows))


@pytest.mark.parametrize(("rows", "limit"), [(2, 0), (2, 500), (2, 8_000), (2, 34_000), (3_000, 60_000)])
def test_a_failed_write_leaves_the_file_in_the_inbox_for_the_next_run(workspace, rows, limit):
    """The limits stop scratch files, SQLite's shared memory and its commit."""
    ingest_file(workspace, "impressions", drop(workspace, ".first.csv", HEADER + "2024-01-01,x,a,p,0\n"))
    drop(workspace, "a.csv", wide_log(rows))
    with (
        pytest.raises((OSError, pl.exceptions.PolarsError, sa.exc.OperationalError)) as failure,
        files_limited_to(limit),
    ):
        load_inbox(workspace)
    assert "Free space" in str(full_disk(failure.value))
    assert (products(workspace), inbox_files(workspace, "refused/impressions")) == (["p"], [])
    load_inbox(workspace)
    assert (len(products(workspace)), len(products(workspace, "clicks"))) == (rows + 1, rows // 2)


def test_sqlites_own_full_disk_is_known_and_other_errors_are_not(workspace):
    with pytest.raises(sa.exc.OperationalError) as failure, workspace.database.write() as connection:
        connection.exec_driver_sql("PRAGMA max_page_count=1")
        connection.exec_driver_sql("CREATE TABLE large AS SELECT zeroblob(1000000)")
    assert "A disk is full" in str(full_disk(failure.value))
    assert full_disk(PermissionError(13, "Permission denied")) is None


def test_the_command_line_explains_a_failed_write(workspace):
    path = drop(workspace, "a.csv", wide_log(3_000))
    assert workspace.events.newest_batch() == 0
    command = [sys.executable, "-c", "from dpa_tasks.cli.app import main; main()"]
    with files_limited_to(60_000):  # which the child inherits
        child = subprocess.Popen(
            [*command, "ingest", "impressions", path, "--home", workspace.home], stderr=subprocess.PIPE
        )
    message = child.communicate()[1].decode()
    assert (child.returncode, message[:19], message.count("\n")) == (1, "dpa: A disk is full", 1)
    assert ingest_file(workspace, "impressions", path).accepted == 3_000
