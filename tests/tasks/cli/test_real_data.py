"""Public logs, through the mappings in examples/, with default settings."""

import io
import json
from pathlib import Path

import polars as pl
import pytest
from sklearn.metrics import log_loss

EXAMPLES = Path(__file__).parents[3] / "examples"


def train(dpa, name, kind, model, *files, until="2020-01-01"):
    assert dpa("ingest", kind, *files, "--mapping", EXAMPLES / name / "mapping.toml").returncode == 0
    assert dpa("run", model, "--until", until).returncode == 0
    return json.loads(dpa("status", "--json").stdout)["models"][model]


def table(result):
    return pl.read_csv(io.StringIO(result.stdout))


@pytest.mark.parametrize(
    ("name", "file", "kind", "model", "time", "label", "cut", "totals"),
    [
        (
            "amex_ad_clicks",
            "clicks.csv.gz",
            "impressions",
            "click",
            "DateTime",
            "is_click",
            "2017-07-06 18:00",
            (60_228, 4075),
        ),
        (
            "talkingdata",
            "train_sample.csv.gz",
            "clicks",
            "conversion",
            "click_time",
            "is_attributed",
            "2017-11-09 06:00",
            (100_227, 227),
        ),
    ],
)
def test_the_held_out_end_beats_the_base_rate(
    dpa, shared_data, name, file, kind, model, time, label, cut, totals
):
    path = shared_data / name / file
    log = pl.read_csv(path)
    later = (log[time].str.replace(r" (\d):", " 0${1}:") >= cut).to_numpy()
    labels = log[label].to_numpy()

    train(dpa, name, kind, model, path, until=cut)

    scores = table(dpa("score", model, path, "--mapping", EXAMPLES / name / "mapping.toml"))[
        "score"
    ].to_numpy()
    assert log_loss(labels[later], scores[later]) < log_loss(
        labels[later], [labels[~later].mean()] * later.sum()
    )
    status = train(dpa, name, kind, model, path)
    assert (status["events"], status["positives"], status["champion"], status["held"]) == (*totals, 2, [])


def test_obd_reaches_a_champion(dpa, shared_data):
    status = train(dpa, "obd", "impressions", "click", *(shared_data / "obd").glob("*.gz"))

    assert (status["events"], status["positives"], status["champion"]) == (20_000, 80, 1)


def test_talkingdatas_snapshot_is_its_apps_with_ten_installs(dpa, shared_data):
    path = shared_data / "talkingdata" / "train_sample.csv.gz"
    installs = pl.read_csv(path).group_by("app").agg(pl.col("is_attributed").sum())

    train(dpa, "talkingdata", "clicks", "conversion", path)

    products = table(dpa("snapshot", "conversion"))
    assert set(products.select("product_id", "conversions").rows()) == set(
        installs.filter(pl.col("is_attributed") >= 10).rows()
    )
    assert products["target_cpa"].is_null().all()


def test_tmall_reaches_a_lookalike_champion(dpa, shared_data):
    status = train(
        dpa, "tmall_buyers", "pixel", "lookalike", shared_data / "tmall_buyers" / "test_set.csv.gz"
    )

    assert (status["events"], status["positives"], status["champion"]) == (52_173 + 1982 * 2000, 52_173, 1)
    assert table(dpa("snapshot", "lookalike")).height == 1982
