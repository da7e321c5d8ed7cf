"""What an operator needs in order to decide about a window."""

from collections import Counter
from collections.abc import Iterator

from dpa_core.chain.planning import floor_to
from dpa_core.clock import iso
from dpa_core.errors import DpaError
from dpa_core.store.events import Selection
from dpa_core.training.holds import list_windows
from dpa_core.workspace import Workspace

_NEIGHBOURS = 3
_TOP = 5


def inspect_window(workspace: Workspace, model: str, time: int) -> Iterator[tuple[str, str]]:
    """Labelled lines."""
    recipe, ledger = workspace.model(model), workspace.ledger(model)
    start, head = floor_to(time, recipe.width), ledger.head()
    window = next((window for window in list_windows(workspace, model) if window.start == start), None)
    if window is None or head is None:
        raise DpaError(f"The {model} window from {iso(start)} is not held. See `dpa held list`.")
    yield "window", f"{iso(window.start)} to {iso(window.end)}"
    yield "state", str(window.decision or window.state)
    yield from (("reason", reason) for reason in window.reasons if reason != str(window.decision))

    reach = _NEIGHBOURS * recipe.width
    for verdict in ledger.verdicts(head, start - reach, window.end + reach):
        counts = f"{verdict.total.trials:,} {recipe.counted.trials}"
        if recipe.counted.positives:
            counts += f", {verdict.total.positives:,} {recipe.counted.positives}"
        yield (
            "this" if verdict.window == start else "near",
            f"{iso(verdict.window)}: {counts}" + ", held" * (not verdict.passed),
        )

    for kind in recipe.inputs:
        counters: dict[str, Counter[str]] = {
            name: Counter() for name in ("_batch", "advertiser_id", "user_id")
        }
        for chunk in workspace.events.scan(
            kind, counters, Selection(recipe.batch, start, window.end), ordered=False
        ):
            for name, counter in counters.items():  # the commonest of each chunk, so that memory is bounded
                counter.update(dict(chunk[name].drop_nulls().value_counts(sort=True).head(1000).iter_rows()))
        for name, counter in counters.items():
            if counter:
                top = ", ".join(f"{value!r} ({count:,})" for value, count in counter.most_common(_TOP))
                yield kind, f"by {name.lstrip('_')}: {top}"
    if (run_id := ledger.judged_by(head, start)) and (
        page := workspace.runs.get(run_id).validation.data_docs
    ):
        yield "Data Docs", workspace.files.locate(page)
