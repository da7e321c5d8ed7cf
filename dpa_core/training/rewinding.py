"""Taking a chain back to an earlier state, without learning the same fault again."""

from dpa_core import clock
from dpa_core.chain.planning import BULK_POSITIVES
from dpa_core.chain.steps import Verdict
from dpa_core.store.decisions import Decision
from dpa_core.store.ledger import HeadMoved
from dpa_core.store.versions import Version
from dpa_core.workspace import Workspace


def rewind(workspace: Workspace, model: str, version: Version, by: str) -> None:
    """Starts a generation at the version's state, and holds the windows that were learned since."""
    ledger = workspace.ledger(model)
    kept = {verdict.window: verdict for verdict in ledger.verdicts(version.head, 0)}
    while head := ledger.head():
        abandoned = [now.window for now in ledger.verdicts(head, 0) if _adds_to(kept.get(now.window), now)]
        hold = Decision("hold", by, f"rolled back to version {version.number}", clock.now())
        workspace.decisions(model).add(abandoned, hold)
        try:
            ledger.rewind(version.run_id, head, version.head)
        except HeadMoved:
            continue
        return


def _adds_to(then: Verdict | None, now: Verdict) -> bool:
    """A few slow clicks on an older window do not count: they are learned again without ado."""
    if not now.passed:
        return False
    if then is None or not then.passed:
        return True
    return (
        now.total.trials > then.total.trials or now.total.positives >= then.total.positives + BULK_POSITIVES
    )
