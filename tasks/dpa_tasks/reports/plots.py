"""A report's plots, as SVG to put in a page. Labels hold users' text, so none is read as maths."""

import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from functools import wraps
from io import StringIO
from typing import Any, ParamSpec

import numpy as np
from markupsafe import Markup
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, DateFormatter, DayLocator, date2num
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import EngFormatter, MaxNLocator, PercentFormatter

from dpa_core.reporting.days import Day
from dpa_core.reporting.experiment import Comparison
from dpa_core.reporting.figures import Lift
from dpa_core.reporting.report import Report
from dpa_core.reporting.targets import Target
from dpa_tasks.printing import label
from dpa_tasks.reports.wording import TYPE_NAMES, type_name

P = ParamSpec("P")

ROWS_PLOTTED = 12
_WIDTH = 10.5
_BLUE, _GREY, _RED, _SAND, _INK = "#1f62c4", "#8a94a3", "#c2402f", "#fdf0d5", "#39424e"
_TYPE_COLOURS = ("#1f62c4", "#6fa3ea", "#b9d3f5", "#7a5bb5", "#c3b1e6", "#e08a1e", "#2e9e73")
_OTHER = "Other or none"
_STYLE: dict[Any, object] = {
    "text.parse_math": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "dpa",  # so that the same report gives the same page
    "font.size": 9.5,
    "axes.titlelocation": "left",
    "axes.titlesize": 10.5,
    "axes.titleweight": "bold",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#c9cfd8",
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#eceff3",
    "legend.frameon": False,
    "legend.columnspacing": 1.4,
    "legend.handlelength": 1.2,
    **dict.fromkeys(("text.color", "axes.labelcolor", "xtick.color", "ytick.color"), _INK),
}


def _svg(draw: Callable[P, Figure]) -> Callable[P, Markup]:
    @wraps(draw)
    def drawn(*arguments: P.args, **options: P.kwargs) -> Markup:
        text = StringIO()
        with rc_context(_STYLE), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph|Matplotlib currently")  # the browser draws the text
            metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
            draw(*arguments, **options).savefig(text, format="svg", metadata=metadata)
        return Markup("<svg" + text.getvalue().partition("<svg")[2])

    return drawn


@_svg
def daily_lifts(comparison: Comparison) -> Figure:
    figure = Figure((_WIDTH, 3), layout="constrained")
    days = [each.day for each in comparison.days]
    for axes, name in zip(figure.subplots(1, 2), ("delivery", "spend"), strict=True):
        lifts = [getattr(each.lifts, name) for each in comparison.days]
        _draw_lifts(axes, _day_axis(axes, days), lifts, upright=True)
        axes.set_title(f"Daily {name} lift")
    figure.legend(handles=[*_lift_keys(), *_partial_key(days)], loc="outside lower center", ncols=3)
    return figure


@_svg
def site_lifts(comparison: Comparison) -> Figure:
    sites = comparison.sites[:ROWS_PLOTTED]
    names = {"ctr": "CTR", "cpc": "CPC", "revenue_per_request": "Revenue per request"}
    figure = Figure((_WIDTH, 1.2 + 0.24 * len(sites)), layout="constrained")
    for axes, name in zip(figure.subplots(1, 3, sharey=True), names, strict=True):
        _draw_lifts(axes, range(len(sites)), [getattr(site.lifts, name) for site in sites], upright=False)
        axes.set_yticks(range(len(sites)), [label(site.site or "(no site)") for site in sites])
        axes.set(title=f"{names[name]} lift", ylim=(len(sites) - 0.5, -0.5))
    figure.legend(handles=_lift_keys(), loc="outside lower center", ncols=2)
    return figure


@_svg
def daily_traffic(report: Report) -> Figure:
    figure = Figure((_WIDTH, 3.3), layout="constrained")
    volume, mix = figure.subplots(1, 2)
    days = [each.day for each in report.days]
    measure = "impressions" if report.performance.impressions else "clicks"
    counts = [Counter[str]() for _ in days]
    for own, each in zip(counts, report.days, strict=True):
        for kind in each.types:
            own[type_name(kind.dpa_type) if kind.dpa_type in TYPE_NAMES else _OTHER] += getattr(kind, measure)
    totals, below = np.array([own.total() for own in counts]), np.zeros(len(days))
    volume.bar(_day_axis(volume, days), totals, color=_GREY)
    places = _day_axis(mix, days)
    for name, colour in zip([*TYPE_NAMES.values(), _OTHER], [*_TYPE_COLOURS, "#c9cfd8"], strict=True):
        if (shares := np.array([own[name] for own in counts]) / totals.clip(1)).any():
            mix.bar(places, shares, bottom=below, color=colour, label=name)
            below = below + shares
    volume.set_title(f"Daily {measure}")
    volume.yaxis.set_major_formatter(EngFormatter(sep=""))
    mix.set(title=f"Share of {measure} by DPA type", ylim=(0, 1))
    mix.yaxis.set_major_formatter(PercentFormatter(1))
    if keys := [*mix.get_legend_handles_labels()[0], *_partial_key(days)]:
        figure.legend(handles=keys, loc="outside lower center", ncols=len(keys) if len(keys) < 7 else 5)
    return figure


@_svg
def cpa_against_target(targets: Sequence[Target]) -> Figure:
    """Takes those that have both a CPA and a target."""
    targets = targets[:ROWS_PLOTTED]
    figure = Figure((_WIDTH, 1.2 + 0.24 * len(targets)), layout="constrained")
    axes, rows = figure.subplots(), range(len(targets))
    cpas = np.array([(own.value, own.low, own.high) for own in (each.cpa_micros for each in targets)], float)
    values, lows, highs = cpas.T / np.array([each.target_cpa_micros for each in targets])
    colours = [_RED if each.clearly_over else _GREY for each in targets]
    axes.axvline(1, color=_INK, linewidth=1)
    axes.hlines(rows, np.fmin(lows, values), np.fmax(highs, values), colours, linewidth=1.6)
    axes.scatter(values, rows, 26, colours, zorder=3)
    names = (" / ".join(filter(None, [each.advertiser_id, each.campaign_id])) for each in targets)
    axes.set_yticks(rows, list(map(label, names)))
    axes.set(title="CPA as a multiple of its target", ylim=(len(targets) - 0.5, -0.5))
    axes.set_xlim(0, max(2, 1.4 * values.max()))
    axes.xaxis.set_major_formatter(lambda ratio, _: f"{ratio:g}×")
    keys = [_dot(_RED, "Clearly over target, with its 95% interval"), _dot(_GREY, "Not clearly over")]
    figure.legend(handles=keys, loc="outside lower center", ncols=2)
    return figure


def _day_axis(axes: Axes, days: Sequence[Day]) -> list[float]:
    """Returns each day's place, and shades those that are partial."""
    places: list[float] = date2num([np.datetime64(day.date) for day in days]).tolist()
    length = int(places[-1] - places[0]) + 1
    axes.set_xlim(places[0] - 0.7, places[-1] + 0.7)
    axes.xaxis.set_major_locator(
        DayLocator(interval=-(-length // 6)) if length < 180 else AutoDateLocator(maxticks=7)
    )
    axes.xaxis.set_major_formatter(DateFormatter("%b %d" if length < 180 else "%b %Y"))
    axes.grid(False, axis="x")
    for place, day in zip(places, days, strict=True):
        if day.partial:
            axes.axvspan(place - 0.5, place + 0.5, color=_SAND, linewidth=0, zorder=0)
    return places


def _draw_lifts(axes: Axes, places: Sequence[float], lifts: Sequence[Lift], upright: bool) -> None:
    """The axis fits the values and a typical interval, so that one very wide interval cannot flatten all."""
    known = [(place, lift) for place, lift in zip(places, lifts, strict=True) if lift.value is not None]
    axis = axes.yaxis if upright else axes.xaxis
    if not known:
        reason = f"Undefined: {lifts[0].reason}"
        axes.text(0.5, 0.5, reason, transform=axes.transAxes, ha="center", va="center", wrap=True)
        axis.set_ticks([])
        return
    at = [place for place, _ in known]
    values, lows, highs = np.array([(lift.value, lift.low, lift.high) for _, lift in known], float).T
    lows, highs = np.fmin(lows, values), np.fmax(highs, values)
    colours = [_BLUE if lift.significant else _GREY for _, lift in known]
    (axes.axhline if upright else axes.axvline)(0, color=_INK, linewidth=1)
    (axes.vlines if upright else axes.hlines)(at, lows, highs, colours, linewidth=1.6)
    x, y = (at, values) if upright else (values, at)
    axes.scatter(x, y, 26 if len(at) < 30 else 6, colours, zorder=3)
    reach = 1.5 * np.median(highs - lows)
    low, high = min(0, max(lows.min(), values.min() - reach)), max(0, min(highs.max(), values.max() + reach))
    margin = 0.08 * (high - low) or 1
    (axes.set_ylim if upright else axes.set_xlim)(low - margin, high + margin)
    axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    axis.set_major_formatter(lambda lift, _: f"{lift:+,g}%".replace("-", "−") if lift else "0")


def _lift_keys() -> list[Line2D]:
    return [_dot(_BLUE, "Significant, with its 95% interval"), _dot(_GREY, "Could be chance")]


def _partial_key(days: Sequence[Day]) -> list[Patch]:
    return [Patch(color=_SAND, label="Partial day")] if any(day.partial for day in days) else []


def _dot(colour: str, name: str) -> Line2D:
    return Line2D([], [], color=colour, marker="o", linestyle="", label=name)
