"""Building small histories, and reading what a model made of them."""

from datetime import datetime

import numpy as np
import polars as pl

from dpa_core.clock import DAY, MINUTE, to_datetime, to_micros
from dpa_core.feeds.ingest import ingest_frame
from dpa_core.models.checkpoint import Checkpoint
from dpa_core.workspace import Workspace
from dpa_tasks import pipeline

T0 = to_micros(datetime(2026, 1, 5))
WINDOW = 15 * MINUTE


def load(workspace, kind, rows=None, **columns):
    """Times are microseconds after T0. Advertiser and product default to one of each, unless it points."""
    frame = (
        pl.DataFrame(rows) if rows is not None else pl.select(**{k: _column(v) for k, v in columns.items()})
    )
    times = [name for name in ("timestamp", "converted_at") if name in frame]
    frame = frame.with_columns((pl.col(times) + T0).cast(pl.Datetime("us", "UTC")))
    if not {"impression_id", "click_id"} & set(frame.columns):
        defaults = {"advertiser_id": "shop", "product_id": "p"}
        frame = frame.with_columns(**{k: pl.lit(v) for k, v in defaults.items() if k not in frame})
    report = ingest_frame(workspace.events, kind, frame)
    assert not report.rejected
    return report


def _column(values):
    return (
        pl.lit(pl.Series(values))
        if isinstance(values, list | np.ndarray | range | pl.Series)
        else pl.lit(values)
    )


def steady(workspace, windows, per_window=2000, rate=0.05, **columns):
    """Impressions with exactly that share clicked in each of the 15-minute windows."""
    place = np.tile(np.arange(per_window), len(windows))
    times = np.repeat(np.array(windows) * WINDOW, per_window) + place * (WINDOW // per_window)
    clicked = np.floor((place + 1) * rate) > np.floor(place * rate)
    return load(workspace, "impressions", timestamp=times, clicked=clicked, **columns)


def configure(workspace, text):
    path = workspace.home / "dpa.toml"
    stores = "".join(line for line in path.read_text().splitlines(True) if line.startswith("stores = "))
    path.write_text(stores + text)
    return Workspace.open(workspace.home)


def at(time):
    return to_datetime(T0 + time)


def advance(workspace, model, until, restate_from=None):
    """Validates and trains, with no MLflow. Returns the chain's head."""
    restate = None if restate_from is None else at(restate_from)
    pipeline.train(workspace, pipeline.validate(workspace, model, at(until), restate_from=restate))
    return workspace.ledger(model).head()


def snapshot_of(workspace, model):
    head, recipe = workspace.ledger(model).head(), workspace.recipe(model)
    state = Checkpoint.load(workspace.files, head.checkpoint, recipe.settings.offset)
    return recipe.snapshot(state, head.position, workspace.settings.advertisers)


def score(workspace, model, **columns):
    frame = pl.select(
        **{k: _column(v) for k, v in ({"advertiser_id": "shop", "product_id": "p"} | columns).items()}
    )
    return snapshot_of(workspace, model).score(frame.cast(pl.String))


def held_windows(head, width=WINDOW):
    return sorted((window - T0) // width for window in head.position.held)


def browse(workspace, days, products=("a", "b"), users=20):
    """On each of those days, every user views every product."""
    rows = [
        {"timestamp": day * DAY + user, "user_id": f"u{day}-{user}", "product_id": product, "action": "view"}
        for day in days
        for user in range(users)
        for product in products
    ]
    return load(workspace, "pixel", rows)
