"""The plots of a backtest. Labels hold users' text, so none is read as maths."""

from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from dpa_core.evaluation.backtest import Backtest
from dpa_core.evaluation.intervals import Estimate
from dpa_tasks.backtests.tables import value_of
from dpa_tasks.printing import label


def lifts_plot(backtest: Backtest) -> Figure:
    added = backtest.selection.added if backtest.selection else []
    results = [*(each.test for each in added if each.test), backtest.configured]
    labels = [*(f"+ {label(each.feature)}" for each in added), "as configured"]
    figure = Figure((9, 1.6 + 0.4 * len(labels)), layout="constrained")
    auc, loss = figure.subplots(1, 2, sharey=True)
    _draw(auc, labels, [each.auc_lift for each in results], 0)
    _draw(loss, labels, [each.log_loss_lift for each in results], 0)
    auc.set_xlabel("AUC lift, %")
    loss.set_xlabel("Log loss lift, %")
    figure.suptitle(
        f"{backtest.model.capitalize()} model over product features only: test period, 95% intervals"
    )
    return figure


def segments_plot(backtest: Backtest) -> Figure:
    labels = [f"{label(each.column)}: {value_of(each)}" for each in backtest.segments]
    figure = Figure((8, 1.4 + 0.22 * len(labels)), layout="constrained")
    axes = figure.subplots()
    axes.set_xscale("log", base=2)
    _draw(axes, labels, [each.ratio for each in backtest.segments], 1)
    low, high = axes.get_xlim()
    axes.set(xlabel="Predicted / observed positives", xlim=(min(low, 0.48), max(high, 2.1)))
    axes.xaxis.set_major_formatter(lambda ratio, _: f"{ratio:.0f}" if ratio >= 1 else f"1/{1 / ratio:.0f}")
    figure.suptitle(f"{backtest.model.capitalize()} model by segment: test period, 95% intervals")
    return figure


def _draw(axes: Axes, labels: Sequence[str], estimates: Sequence[Estimate], neutral: float) -> None:
    axes.axvline(neutral, color="grey", linestyle="--", linewidth=1)
    for row, each in enumerate(estimates):
        if each.value is None:
            axes.text(neutral, row, " undefined", color="grey", va="center", fontsize="small")
            continue
        axes.plot(each.value, row, "o", color="C0")
        if each.low is not None and each.high is not None:
            axes.hlines(row, each.low, each.high, color="C0")
    axes.set_yticks(range(len(labels)), labels, parse_math=False)
    axes.set_ylim(len(labels) - 0.5, -0.5)
