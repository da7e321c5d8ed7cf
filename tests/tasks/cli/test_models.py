"""`run`, `status`, `score` and `snapshot`."""

import io
import json
import subprocess
import sys

import mlflow
import pandas as pd
import pytest

from dpa_core.clock import DAY
from dpa_core.feeds.ingest import ingest_frame
from dpa_core.simulation.traffic import Market
from tests.scenario import T0, load, steady

UNTIL = ("--until", "2026-01-07T00:00:00Z")


def status(dpa):
    return json.loads(dpa("status", "--json").stdout)["models"]


def test_three_champions_score_alike_from_the_command_line_and_mlflow(dpa, tracked, tmp_path):
    traffic = Market(products=20, opens_at=T0).traffic(T0, T0 + 2 * DAY, 1000)
    for kind, events in traffic.by_kind().items():
        ingest_frame(tracked.events, kind, events)
    traffic.impressions.head(200).write_csv(tmp_path / "rows.csv")
    rows = pd.read_csv(tmp_path / "rows.csv")

    assert dpa("run", "all", *UNTIL).returncode == 0

    models = status(dpa)
    assert (
        models["click"].items()
        >= {"trained_until": UNTIL[1], "events": traffic.impressions.height, "champion": 1}.items()
    )
    assert models["conversion"]["positives"] == traffic.conversions.height
    assert "mobile_activity" in dpa("status").stdout
    for model, column in {
        "click": "impressions",
        "conversion": "target_cpa",
        "lookalike": "threshold",
    }.items():
        scores = pd.read_csv(io.StringIO(dpa("score", model, tmp_path / "rows.csv").stdout))["score"]
        with mlflow.tracking._tracking_service.utils._use_tracking_uri(f"sqlite:///{tracked.home}/mlflow.db"):
            loaded = mlflow.pyfunc.load_model(f"models:/dpa-{model}@champion")
        assert loaded.predict(rows) == pytest.approx(scores.to_numpy(), rel=1e-12)
        assert len(loaded.predict(pd.DataFrame({"product_id": ["new", None]}))) == 2
        assert scores.between(0, 1).all() and scores.nunique() > 20
        products = pd.read_csv(io.StringIO(dpa("snapshot", model).stdout))
        assert products[["advertiser_id", "product_id", column]].notna().all(axis=1).any()


def test_a_held_window_exits_with_one_once_and_shows_in_status(dpa, tracked):
    steady(tracked, [0, 1, 3])
    steady(tracked, [2], rate=0.2)

    run = dpa("run", "click", *UNTIL)

    assert run.returncode == 1
    assert "2026-01-05T00:30:00Z is held: 400 clicks" in run.stderr
    click = status(dpa)["click"]
    assert (click["champion"], click["events"], click["held"][0]["start"]) == (
        1,
        6000,
        "2026-01-05T00:30:00Z",
    )
    assert dpa("run", "click", *UNTIL).returncode == 0


def test_an_empty_workspace_runs_and_says_that_it_has_no_champion(dpa):
    assert dpa("run", "all").returncode == 0
    assert status(dpa)["click"].items() >= {"trained_until": None, "events": 0, "champion": None}.items()
    assert (dpa("snapshot", "click").returncode, dpa("run", "clicks").returncode) == (1, 2)
    assert "no champion" in dpa("snapshot", "click").stderr
    assert dpa("run", "click", "--until", "yesterday").returncode == 2


def test_status_says_when_clicks_cannot_label_impressions(dpa, tracked):
    load(tracked, "impressions", timestamp=0)
    load(tracked, "clicks", timestamp=1)

    assert "impression_id" in status(dpa)["click"]["notes"][0]


def test_ids_stay_text_in_a_spreadsheet(dpa, tracked):
    load(
        tracked,
        "pixel",
        timestamp=0,
        action="purchase",
        product_id=["=1+1", "-5", "007"],
        advertiser_id="$a$^",
    )
    dpa("run", "lookalike", *UNTIL)

    lines = dpa("snapshot", "lookalike").stdout.splitlines()

    assert [line.split(",")[1] for line in lines] == ["product_id", "-5", "007", "'=1+1"]


def test_help_imports_nothing_heavy():
    heavy = {"mlflow", "great_expectations", "numba", "polars"}
    code = f"import sys, dpa_tasks.cli.app; print({heavy} & set(sys.modules))"

    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
