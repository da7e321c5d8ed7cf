"""The gate's reading of the ledger."""

from dpa_core.clock import DAY, iso
from dpa_core.evaluation.gate import Duel, GateSettings, lost_duel, lost_rerun, miscalibrated
from dpa_core.store.ledger import Head, Ledger


def is_behind(challenger: Head, champion: Head) -> str | None:
    """Step ids rise with (generation, window, batch)."""
    ours, theirs = challenger.position.newest_window or 0, champion.position.newest_window or 0
    if challenger.step_id < champion.step_id:
        return "the champion is newer"
    if ours < theirs:
        return f"it has learned up to the window of {iso(ours)}, and the champion up to that of {iso(theirs)}"
    return None


def find_fault(ledger: Ledger, challenger: Head, champion: Head | None, settings: GateSettings) -> str | None:
    """Judges all steps since the champion, so that a refused state cannot slip in after one quiet window."""
    since = (challenger.position.newest_window or 0) - settings.days * DAY
    entries = [
        entry
        for entry in ledger.lineage(challenger, since)
        if entry.id > (champion.step_id if champion else 0)
    ]
    old = (
        {entry.marks.end: entry.result.metrics for entry in ledger.lineage(champion, since)}
        if champion
        else {}
    )
    reruns = [(entry.result.metrics, old[entry.marks.end]) for entry in entries if entry.marks.end in old]
    duels = [entry.result.duel for entry in entries if champion]
    return (
        lost_duel(sum(duels, Duel()), settings)
        or lost_rerun(reruns, settings)
        or miscalibrated([entry.result.metrics for entry in entries], settings)
    )
