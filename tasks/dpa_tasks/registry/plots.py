"""The plots of an MLflow run."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from dpa_core.evaluation.metrics import Band
from dpa_core.store.ledger import Entry

_CURVES = 10
_POINTS = 100


def calibration_plot(model: str, bands: Sequence[Band]) -> Figure:
    events, positives, predicted = np.array(
        [(band.events, band.positives, band.predicted) for band in bands]
    ).T
    figure = _figure(6.4, 5.2)
    axes = figure.subplots()
    axes.axline((0, 0), slope=1, color="grey", linestyle="--", linewidth=1, label="perfect")
    error = 2 * np.sqrt(np.maximum(positives, 1)) / events
    axes.errorbar(
        predicted / events, positives / events, error, fmt="o", label="a tenth of the examples, ±2 s.e."
    )
    axes.set(xlabel="Predicted rate", ylabel="Observed rate", xlim=(0, None), ylim=(0, None))
    axes.set_title(f"{model.capitalize()} model: {events.sum():,.0f} examples, scored before learning")
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.legend(loc="upper left")
    return figure


def progress_plot(model: str, entries: Sequence[Entry]) -> Figure:
    """Neighbouring windows are pooled, so that thin traffic still shows its trend."""
    metrics = [entry.result.metrics for entry in entries]
    pools = max(min(len(entries), _POINTS, sum(step.positives for step in metrics) // 50), 1)
    steps = pl.DataFrame(metrics, schema_overrides={"auc": pl.Float64}).with_columns(
        end=pl.Series([entry.marks.end for entry in entries]).cast(pl.Datetime("us")),
        pool=pl.int_range(pl.len()) * pools // pl.len(),
    )
    pooled = steps.group_by("pool", maintain_order=True).agg(
        pl.col("end").last(),
        pl.col("events", "positives", "loss", "predicted").sum(),
        auc=(pl.col("auc") * pl.col("positives")).sum()
        / pl.col("positives").filter(pl.col("auc").is_not_null()).sum(),
    )
    rate = pl.col("positives") / pl.col("events")
    pooled = pooled.with_columns(base=-rate * rate.log() - (1 - rate) * (1 - rate).log())

    figure = _figure(8, 6.4)
    loss, auc, calibration = figure.subplots(3, sharex=True)
    loss.plot(pooled["end"], pooled["loss"] / pooled["events"], ".-", label="model")
    loss.plot(pooled["end"], pooled["base"], ".--", color="grey", label="base rate, in hindsight")
    loss.set(ylabel="Log loss", title=f"{model.capitalize()} model: each window, scored before learning")
    loss.legend()
    auc.plot(pooled["end"], pooled["auc"], ".-")
    auc.set(ylabel="AUC")
    calibration.plot(pooled["end"], pooled["predicted"] / pooled["positives"], ".-")
    calibration.axhline(1, color="grey", linestyle="--", linewidth=1)
    calibration.set(ylabel="Predicted / observed", xlabel="Window end (UTC)")
    calibration.xaxis.set_major_formatter(ConciseDateFormatter(AutoDateLocator()))
    return figure


def tuning_plot(model: str, entries: Sequence[Entry]) -> Figure:
    path = pl.DataFrame([entry.result.rates for entry in entries])
    ends = np.array([entry.marks.end for entry in entries], "datetime64[us]")
    figure = _figure(8, 4.8)
    axes = figure.subplots()
    for rates, style in zip(path, ("-", "--", ":"), strict=True):
        label = f"{rates.name}: now {rates[-1]:.3g}"
        axes.step(ends, rates, style, where="post", marker="o", markevery=[-1], label=label)
    axes.set(yscale="log", xlabel="Window end (UTC)", title=f"{model.capitalize()} model: the path of tuning")
    axes.yaxis.set_major_formatter("{x:g}")
    axes.minorticks_off()
    axes.xaxis.set_major_formatter(ConciseDateFormatter(AutoDateLocator()))
    axes.legend()
    return figure


def threshold_plot(products: pl.DataFrame, curves: pl.DataFrame) -> Figure:
    advertisers = products.group_by("advertiser_id", "audience_share", "threshold").len()
    shown = advertisers.sort("len", "advertiser_id", descending=[True, False]).head(_CURVES)
    figure = _figure(8, 5.2)
    axes = figure.subplots()
    for advertiser, share, threshold, _ in shown.iter_rows():
        curve = curves.filter(advertiser_id=advertiser)
        label = " " + advertiser[:30].replace(
            "$", r"\$"
        )  # matplotlib reads $ as maths, and hides a leading _
        (line,) = axes.step(curve["audience_share"], curve["threshold"], label=label)
        axes.plot(share, threshold, "o", color=line.get_color())
    axes.set(xlabel="Share of users eligible", ylabel="Threshold on the best product's score", ylim=(0, None))
    axes.set_title(
        f"Threshold-percentile curves: {shown.height} of {advertisers.height} advertisers; dots are in use"
    )
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.legend(fontsize="small")
    return figure


def _figure(width: float, height: float) -> Figure:
    """In inches. The margins are fixed, since fitting them to the labels would draw everything twice."""
    figure = Figure((width, height))
    figure.subplots_adjust(1 / width, 0.6 / height, 1 - 0.3 / width, 1 - 0.4 / height, hspace=0.12)
    return figure
