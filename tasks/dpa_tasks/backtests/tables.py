"""A backtest as tables, the same in the terminal and in MLflow."""

from collections.abc import Iterator
from dataclasses import dataclass

from dpa_core.evaluation.backtest import Backtest
from dpa_core.evaluation.calibration import Segment
from dpa_core.evaluation.intervals import Estimate
from dpa_core.evaluation.selection import Result, Selection
from dpa_tasks.printing import label


@dataclass(frozen=True)
class Table:
    name: str
    title: str
    columns: tuple[str, ...]
    rows: list[tuple[str, ...]]

    def lines(self) -> Iterator[str]:
        yield self.title
        widths = [max(map(len, column)) for column in zip(self.columns, *self.rows, strict=True)]
        for row in (self.columns, *self.rows):
            yield "  " + "  ".join(map(str.ljust, row, widths)).rstrip()


def tables(backtest: Backtest) -> list[Table]:
    """Those that have any rows."""
    periods = Table(
        "periods",
        f"{backtest.model.capitalize()} model",
        ("Period", "From", "Until", "Examples", "Positives"),
        [(p.name, p.start, p.end, f"{p.examples:,}", f"{p.positives:,}") for p in backtest.periods],
    )
    models = Table(
        "backtest",
        "On the test period, with 95% intervals",
        ("Model", "AUC", "Logloss", "Predicted/observed", "AUC lift", "Logloss lift"),
        [
            ("product features only", *_figures(backtest.baseline), "", ""),
            ("as configured", *_figures(backtest.configured), *_lifts(backtest.configured)),
        ],
    )
    calibration = Table(
        "calibration",
        "Calibration of the model as configured, on the test period",
        ("Segment", "Value", "Examples", "Observed", "Predicted", "Predicted/observed"),
        [
            (
                label(each.column),
                value_of(each),
                f"{each.examples:,}",
                f"{each.observed:,}",
                f"{each.predicted:,.1f}",
                _estimate(each.ratio, ""),
            )
            for each in backtest.segments
        ],
    )
    selection = _selection(backtest.selection) if backtest.selection else ()
    return [table for table in (periods, models, *selection, calibration) if table.rows]


def value_of(segment: Segment) -> str:
    if segment.others:
        return f"({segment.others:,} more)"
    return "(missing)" if segment.value is None else label(segment.value)


def _selection(selection: Selection) -> Iterator[Table]:
    yield Table(
        "forward_selection",
        "Forward selection: lifts over product features only, on the test period",
        ("# Feature", "User feature", "AUC lift", "Logloss lift", "Gain on validation"),
        [
            (
                f"{number} ({'+'.join(map(str, range(1, number + 1)))})",
                label(each.feature),
                *_lifts(each.test),
                _estimate(each.validation_gain),
            )
            for number, each in enumerate(selection.added, 1)
            if each.test
        ],
    )
    yield Table(
        "not_selected",
        "Not selected: the gain is too small, or may be chance",
        ("User feature", "Gain on validation"),
        [(label(each.feature), _estimate(each.validation_gain)) for each in selection.rejected],
    )


def _figures(result: Result) -> tuple[str, ...]:
    figures = (result.auc, 4), (result.log_loss, 5), (result.calibration, 2)
    return tuple("undefined" if value is None else f"{value:.{places}f}" for value, places in figures)


def _lifts(result: Result) -> tuple[str, str]:
    return _estimate(result.auc_lift), _estimate(result.log_loss_lift)


def _estimate(estimate: Estimate, unit: str = "%") -> str:
    if estimate.value is None:
        return "undefined"
    interval = "" if estimate.low is None else f" [{estimate.low:z.2f}, {estimate.high:z.2f}]"
    return f"{estimate.value:z.2f}{unit}{interval}"
