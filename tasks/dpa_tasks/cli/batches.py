"""`dpa batches`."""

import json
from typing import TYPE_CHECKING

from dpa_core import clock
from dpa_tasks.cli.options import AsJson, Home
from dpa_tasks.printing import printable

if TYPE_CHECKING:
    from dpa_core.store.batch_log import Batch

_HEADER = ("batch", "kind", "file", "loaded", "events", "first event", "last event", "retracted")


def batches(as_json: AsJson = False, home: Home = None) -> None:
    """List what was loaded, oldest first."""
    from dpa_core.workspace import Workspace

    loaded = Workspace.open(home).events.batches()
    if as_json:
        print(json.dumps({"batches": list(map(_as_json, loaded))}, indent=2))
        return
    if not loaded:
        print("Nothing has been loaded.")
        return
    lines = [_HEADER, *map(_cells, loaded)]
    widths = [max(map(len, cells)) for cells in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(map(str.ljust, line, widths)).rstrip())


def _cells(batch: "Batch") -> tuple[str, ...]:
    retracted = "no"
    if batch.retracted_at is not None:
        why = f": {batch.reason}" if batch.reason else ""
        retracted = f"{clock.iso(batch.retracted_at)} by {batch.retracted_by}{why}"
    cells = (
        *(str(batch.number), batch.kind, batch.source, clock.iso(batch.loaded_at), f"{batch.events:,}"),
        *(clock.iso(batch.first_time), clock.iso(batch.last_time), retracted),
    )
    return tuple(map(printable, cells))


def _as_json(batch: "Batch") -> dict[str, object]:
    retracted = None
    if batch.retracted_at is not None:
        retracted = {"at": clock.iso(batch.retracted_at), "by": batch.retracted_by, "reason": batch.reason}
    return {
        "number": batch.number,
        "kind": batch.kind,
        "file": batch.source,
        "loaded_at": clock.iso(batch.loaded_at),
        "events": batch.events,
        "first_time": clock.iso(batch.first_time),
        "last_time": clock.iso(batch.last_time),
        "retracted": retracted,
    }
