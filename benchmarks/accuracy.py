"""Log loss on the last 20% of two public logs: dpa with no tuning, beside peers tuned on the 20% before."""

import io
import subprocess
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path

import lightgbm
import numpy as np
import polars as pl
import typer
import vowpalwabbit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.preprocessing import OneHotEncoder

from benchmarks.measuring import dpa, dpa_command, scratch_workspace

_EXAMPLES = Path(__file__).parents[1] / "examples"


@dataclass(frozen=True)
class Log:
    name: str
    file: str
    kind: str
    model: str
    time: str
    label: str
    user: tuple[str, ...]
    product: tuple[str, ...]


LOGS = [
    Log(
        "amex_ad_clicks", "clicks.csv.gz", "impressions", "click", "DateTime", "is_click",
        ("webpage_id", "gender", "age_level", "user_depth", "city_development_index", "var_1"),
        ("campaign_id", "product_category_1", "product"),
    ),
    Log(
        "talkingdata", "train_sample.csv.gz", "clicks", "conversion", "click_time", "is_attributed",
        ("device", "os", "channel"), ("app",),
    ),
]  # fmt: skip

Learner = Callable[[Log, pl.DataFrame, pl.DataFrame], np.ndarray]


def main(data: Path) -> None:
    """DATA holds a folder for each set, as docs/real-data.md describes."""
    results: dict[str, list[str]] = {}
    for log in LOGS:
        rows = pl.read_csv(data / log.name / log.file, infer_schema=False)
        rows = rows.sort(pl.col(log.time).str.replace(r" (\d):", " 0${1}:"), maintain_order=True)
        tune, train, test = rows[: len(rows) * 3 // 5], rows[: len(rows) * 4 // 5], rows[len(rows) * 4 // 5 :]
        validation = train[len(tune) :]
        for name, grid in _learners():
            scores = _best(grid, log, tune, validation)(log, train, test)
            labels = _labels(log, test)
            results.setdefault(name, []).append(
                f"{log_loss(labels, scores):.5f} / {roc_auc_score(labels, scores):.3f}"
            )
    print(f"\n| Log loss / AUC | {' | '.join(f'`{log.name}`' for log in LOGS)} |\n| --- | --- | --- |")
    for name, cells in results.items():
        print(f"| {name} | {' | '.join(cells)} |")


def _best(grid: list[Learner], log: Log, train: pl.DataFrame, validation: pl.DataFrame) -> Learner:
    if len(grid) == 1:
        return grid[0]
    return min(grid, key=lambda learner: log_loss(_labels(log, validation), learner(log, train, validation)))


def _learners() -> Iterator[tuple[str, list[Learner]]]:
    yield "Base rate", [lambda log, train, test: np.full(len(test), _labels(log, train).mean())]
    yield "dpa, default features", [partial(_dpa, own_features=False)]
    yield "dpa, the peers' features", [partial(_dpa, own_features=True)]
    steps = product(("", "-q up"), (0.03, 0.1, 0.3, 1))
    yield (
        "Vowpal Wabbit, one pass",
        [partial(_vowpal_wabbit, options=f"{pairs} -l {step}") for pairs, step in steps],
    )
    yield "Logistic regression", [partial(_logistic, strength=c) for c in (0.003, 0.01, 0.1, 1, 10)]
    yield "LightGBM", [partial(_lightgbm, leaves=n, trees=t) for n, t in product((4, 16), (50, 150, 400))]


def _dpa(log: Log, train: pl.DataFrame, test: pl.DataFrame, own_features: bool) -> np.ndarray:
    """Through the command line. Conversions stamped after the last training click are not learned."""
    example = _EXAMPLES / log.name
    with scratch_workspace((example / "dpa.toml").read_text() if own_features else "") as workspace:
        mapping = ("--mapping", example / "mapping.toml")
        if log.model == "conversion":
            times = {
                name: pl.col(name).str.to_datetime("%Y-%m-%d %H:%M") for name in (log.time, "attributed_time")
            }
            train = train.with_columns(
                pl.when(times["attributed_time"] <= times[log.time].max()).then("attributed_time")
            )
        train.write_csv(workspace.home / "train.csv")
        test.write_csv(workspace.home / "test.csv")
        dpa(workspace, "ingest", log.kind, workspace.home / "train.csv", *mapping)
        dpa(workspace, "run", log.model)
        scores = subprocess.check_output(
            dpa_command(workspace, "score", log.model, workspace.home / "test.csv", *mapping)
        )
    return pl.read_csv(io.BytesIO(scores))["score"].to_numpy()


def _vowpal_wabbit(log: Log, train: pl.DataFrame, test: pl.DataFrame, options: str) -> np.ndarray:
    def lines(rows: pl.DataFrame) -> pl.Series:
        user, item = ([f"{name}=" + pl.col(name) for name in names] for names in (log.user, log.product))
        return rows.select(
            pl.concat_str(pl.lit("|u"), *user, pl.lit("|p"), *item, separator=" ", ignore_nulls=True)
        ).to_series()

    learner = vowpalwabbit.Workspace(f"--quiet -b 22 --loss_function logistic --link logistic {options}")
    for label, line in zip(_labels(log, train), lines(train), strict=True):
        learner.learn(f"{2 * label - 1} {line}")
    return np.array([learner.predict(line) for line in lines(test)])


def _logistic(log: Log, train: pl.DataFrame, test: pl.DataFrame, strength: float) -> np.ndarray:
    seen, unseen = _one_hot(log, train, test)
    return (
        LogisticRegression(C=strength, max_iter=1000)
        .fit(seen, _labels(log, train))
        .predict_proba(unseen)[:, 1]
    )


def _lightgbm(log: Log, train: pl.DataFrame, test: pl.DataFrame, leaves: int, trees: int) -> np.ndarray:
    seen, unseen = _one_hot(log, train, test)
    options = {
        "objective": "binary",
        "num_leaves": leaves,
        "learning_rate": 0.05,
        "lambda_l2": 10,
        "verbose": -1,
    }
    return np.asarray(
        lightgbm.train(options, lightgbm.Dataset(seen, _labels(log, train)), trees).predict(unseen)
    )


def _one_hot(log: Log, train: pl.DataFrame, test: pl.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    seen, unseen = (rows.select(*log.user, *log.product).fill_null("") for rows in (train, test))
    encoder = OneHotEncoder(handle_unknown="ignore").fit(seen)
    return encoder.transform(seen), encoder.transform(unseen)


def _labels(log: Log, rows: pl.DataFrame) -> np.ndarray:
    return rows[log.label].cast(pl.Int64).to_numpy()


if __name__ == "__main__":
    typer.run(main)
