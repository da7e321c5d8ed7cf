"""`rollback`, `release`, `retract` and `held`, against a real registry."""

import json
import socket

import pytest

from dpa_core.store.ledger import Ledger
from dpa_tasks.registry.tracking import Tracking
from tests.scenario import WINDOW, at, configure, score, steady


def run(dpa, windows):
    return dpa("run", "click", "--until", at(windows * WINDOW).isoformat())


def status(dpa, *names):
    click = json.loads(dpa("status", "--json").stdout)["models"]["click"]
    return tuple(len(click[name]) if name == "held" else click[name] for name in names)


@pytest.fixture
def three_versions(dpa, tracked):
    """One for each of the first three windows. The fourth is stored."""
    for window in range(4):
        steady(tracked, [window])
    for windows in (1, 2, 3):
        run(dpa, windows)


@pytest.mark.parametrize("by_hand", [False, True])
@pytest.mark.usefixtures("three_versions")
def test_a_rollback_pins_the_champion_and_holds_what_was_learned_since(dpa, tracked, by_hand):
    if by_hand:
        Tracking.connect(tracked).client.set_registered_model_alias("dpa-click", "champion", "1")
    else:
        assert "version 2 is champion" in dpa("rollback", "click").stdout
        assert "version 1 is champion" in dpa("rollback", "click").stdout

    assert run(dpa, 4).returncode == 0
    assert status(dpa, "champion", "pinned", "held", "events") == (1, True, 2, 4000)

    assert dpa("held", "accept", "click", "--until", at(2 * WINDOW).isoformat()).returncode == 0
    run(dpa, 4)
    assert status(dpa, "champion", "held", "events") == (1, 1, 6000)
    assert dpa("release", "click").returncode == 0
    assert status(dpa, "champion", "pinned") == (5, False)


@pytest.mark.usefixtures("three_versions")
def test_a_rollback_that_died_is_finished_by_the_next_run(dpa, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Ledger, "rewind", lambda *_: 1 / 0)
        dpa("rollback", "click", "--to", 1)

    run(dpa, 4)

    assert status(dpa, "champion", "pinned", "held", "events") == (1, True, 2, 4000)
    assert "newer than the champion" in dpa("rollback", "click", "--to", 3).stderr
    assert "No version 9" in dpa("rollback", "click", "--to", 9).stderr


def test_a_rollback_reaches_across_a_rebuild(dpa, tracked):
    steady(tracked, range(2))
    run(dpa, 2)
    before = score(tracked, "click")
    configure(tracked, "[models.click.offset]\nseed = 1")
    run(dpa, 2)
    configure(tracked, "")

    dpa("rollback", "click")
    dpa("release", "click")
    run(dpa, 2)

    assert status(dpa, "champion", "held", "events", "generation") == (1, 0, 4000, 3)
    assert score(tracked, "click") == before


def test_a_retraction_replaces_the_champion_even_with_an_older_state(dpa, tracked):
    steady(tracked, [0])
    bad = steady(tracked, [1], rate=0.06).batch
    run(dpa, 2)

    result = dpa("retract", bad, "--reason", "test traffic")

    assert (result.returncode, status(dpa, "champion", "events", "notes")) == (0, (2, 2000, []))


def test_a_held_window_can_be_inspected_and_skipped(dpa, tracked):
    steady(tracked, [0, 1])
    steady(tracked, [2], rate=0.3, user_id="bot")
    run(dpa, 3)
    time = at(2 * WINDOW).isoformat()

    shown = dpa("held", "show", "click", time).stdout
    assert all(text in shown for text in ("600 clicks", "by batch: 2 (2,000)", "'bot' (600)", "data_docs"))
    assert "2026-01-05T00:30:00Z" in dpa("held", "list").stdout
    assert dpa("held", "skip", "click").returncode == 2

    assert dpa("held", "skip", "click", time, "--reason", "a bot").returncode == 0

    assert json.loads(dpa("held", "list", "--json").stdout) == []
    assert "a bot" in dpa("held", "list", "--all").stdout


def test_training_goes_on_while_mlflow_is_down_and_is_logged_later(dpa, tracked, monkeypatch):
    steady(tracked, range(3))
    run(dpa, 1)
    with socket.socket() as closed, monkeypatch.context() as patch:
        closed.bind(("127.0.0.1", 0))
        patch.setenv("MLFLOW_TRACKING_URI", f"http://ann:secret@127.0.0.1:{closed.getsockname()[1]}")
        patch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
        down = run(dpa, 3)
        assert status(dpa, "champion", "events") == (1, 6000)

    assert (down.returncode, "MLflow failed" in down.stderr, "secret" in down.stderr) == (1, True, False)
    assert run(dpa, 3).returncode == 0
    client = Tracking.connect(tracked).client
    champion = client.get_model_version_by_alias("dpa-click", "champion")
    assert (int(champion.version), client.get_run(champion.run_id).data.metrics["run_events"]) == (2, 4000)


def test_a_new_registry_gets_the_champion_without_new_events(dpa, tracked):
    steady(tracked, range(2))
    run(dpa, 1)
    run(dpa, 2)
    Tracking.connect(tracked).client.delete_registered_model("dpa-click")

    run(dpa, 2)

    assert status(dpa, "champion", "pinned", "events") == (1, False, 4000)


def test_a_repair_need_not_match_what_the_retracted_batch_taught(dpa, tracked):
    telling = ["dull"] * 19 + ["bright"]  # every twentieth impression is clicked
    steady(tracked, [0], page_section="dull")
    bad = steady(tracked, [1, 2], page_section=telling * 200).batch
    run(dpa, 1)
    run(dpa, 3)
    dpa("retract", bad, "--no-rebuild")
    steady(tracked, [3], page_section=telling * 100)

    assert run(dpa, 4).returncode == 0
    assert status(dpa, "champion", "events") == (3, 4000)

    assert "retracted" in dpa("rollback", "click", "--to", 2).stderr
    Tracking.connect(tracked).client.delete_registered_model_alias("dpa-click", "champion")
    assert "Windows held: 1" in dpa("rollback", "click", "--to", 1).stdout
