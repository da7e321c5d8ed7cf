"""Taking a chain back to an earlier state, without learning the same fault again."""

from dataclasses import replace

from dpa_core import clock
from dpa_core.chain.steps import Verdict
from dpa_core.store.decisions import Decision
from dpa_core.store.ledger import HeadMoved
from dpa_core.store.versions import Version
from dpa_core.workspace import Workspace


def rewind(workspace: Workspace, model: str, version: Version, by: str) -> None:
    """Starts a generation at the version's state, and holds every window that has added to it since."""
    ledger = workspace.ledger(model)
    kept = {verdict.window: verdict for verdict in ledger.verdicts(version.head, 0)}
    while head := ledger.head():
        hold = Decision("hold", by, f"rolled back to version {version.number}", clock.now())
        trailing = replace(hold, spares_until=version.head.position.marks.end)
        workspace.decisions(model).add(
            {
                now.window: trailing if _only_gained_positives(then, now) else hold
                for now in ledger.verdicts(head, 0)
                if now.passed
                and not ((then := kept.get(now.window)) and then.passed and then.total == now.total)
            }
        )
        try:
            ledger.rewind(version.run_id, head, version.head)
        except HeadMoved:
            continue
        return


def _only_gained_positives(then: Verdict | None, now: Verdict) -> bool:
    """An older window, which the version had learned, and whose slow clicks or conversions came since."""
    return then is not None and then.passed and then.total.trials == now.total.trials
