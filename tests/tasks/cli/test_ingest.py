import json
import os
import pty
import subprocess
import sys
from contextlib import suppress

import pytest
from typer.testing import CliRunner

from dpa_tasks.cli.app import app

HEADER = "timestamp,event_id,advertiser_id,product_id,cost\n"


@pytest.fixture
def logs(tmp_path):
    (tmp_path / "a.csv").write_text(
        f"{HEADER}2024-01-01 9:30,1,a,\x1b[2J,0.35\n2024-01-01,2,a,p,\nsoon,3,a,p,\n"
    )
    (tmp_path / "b.csv").write_text(f"{HEADER}2024-01-01,2,a,p,\n2024-01-01,4,a,p,\n")
    return [str(tmp_path / "a.csv"), str(tmp_path / "b.csv")]


@pytest.fixture
def ingest(workspace):
    return lambda *words: CliRunner().invoke(app, ["ingest", *words, "--home", str(workspace.home)])


def counts(result):
    report = json.loads(result.stdout)
    return result.exit_code, report["accepted"], report["duplicates"], report["rejected"]


def test_dry_run_stores_nothing_and_counts_as_the_real_run_does(ingest, logs, workspace):
    assert counts(ingest("impressions", *logs, "--json", "--dry-run")) == (0, 3, 1, 1)
    assert workspace.events.newest_batch() == 0
    assert not {"events", "rejects"} & {path.name for path in workspace.home.iterdir()}
    assert counts(ingest("impressions", *logs, "--json")) == (0, 3, 1, 1)
    assert counts(ingest("impressions", *logs, "--json", "--dry-run")) == (0, 0, 4, 1)


def test_dry_run_shows_how_rows_are_read(ingest, logs):
    shown = ingest("impressions", logs[0], "--dry-run").stdout
    for text in ("2024-01-01T09:30:00Z", " 0.35", "row 4 (it reads 'soon'): timestamp is not a time"):
        assert text in shown
    assert "\x1b" not in shown


def test_refused_file_exits_1_and_the_others_load(ingest, logs):
    result = ingest("impressions", "absent.csv", logs[1], "--json")
    assert counts(result) == (1, 2, 0, 0)
    assert "absent.csv cannot be read" in result.stderr


def test_unknown_kind_is_wrong_usage(ingest, logs):
    assert ingest("views", logs[0]).exit_code == 2


def test_advertiser_option_replaces_the_mappings_constant(ingest, tmp_path):
    (tmp_path / "log.csv").write_text("timestamp,product_id\n2024-01-01,p\n")
    (tmp_path / "map.toml").write_text('constants.advertiser_id = "shop"')
    words = [str(tmp_path / "log.csv"), "--mapping", str(tmp_path / "map.toml"), "--dry-run", "--json"]
    (file,) = json.loads(ingest("clicks", *words, "--advertiser", "other").stdout)["files"]
    assert file["preview"]["advertiser_id"] == ["other"]


def test_terminal_gets_progress_bars_and_no_heavy_library_loads(workspace, logs):
    script = """if True:
        import sys
        from dpa_tasks.cli.app import app
        app(standalone_mode=False)
        print("heavy:", *{"mlflow", "great_expectations", "airflow"} & set(sys.modules))
    """
    screen, terminal = pty.openpty()
    command = [sys.executable, "-c", script, "ingest", "clicks", logs[1], "--home", workspace.home]
    environment = os.environ | {"TERM": "xterm"}
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=terminal, env=environment) as process:
        os.close(terminal)
        shown = b""
        with suppress(OSError):  # how Linux ends a terminal's output
            while block := os.read(screen, 4096):
                shown += block
        os.close(screen)
        assert process.stdout.read().splitlines()[-1] == b"heavy:"
    assert b"b.csv: storing" in shown
