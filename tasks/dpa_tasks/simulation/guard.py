"""Keeping simulated events away from real ones."""

from dpa_core.serving.state import journal
from dpa_core.serving.state.database import State
from dpa_core.workspace import Workspace


def holds_data(workspace: Workspace) -> bool:
    state = State.find(workspace.home)
    waiting = (file for file in (workspace.home / "inbox").glob("*/[!.]*") if file.is_file())
    return bool(
        workspace.editions.newest()
        or workspace.events.newest_batch()
        or any(waiting)
        or (state and journal.waiting(state))
    )
