"""`dpa forget`."""

import sys
from typing import Annotated

import typer

from dpa_tasks.cli.options import Home


def forget(
    users: Annotated[list[str], typer.Argument(metavar="USER...", help="Values of `user_id`.")],
    home: Home = None,
) -> None:
    """Remove users' events from disk for good. Also empties inbox/done and inbox/refused."""
    from dpa_core.store.moved import MOVED
    from dpa_core.workspace import Workspace
    from dpa_tasks.forgetting import forget_users

    workspace = Workspace.open(home)
    removed = forget_users(workspace, users)
    events = ", ".join(f"{kind} {count:,}" for kind, count in removed.events.items())
    print(f"Events removed: {events or 'none were stored'}.")
    if removed.rejected_rows:
        print(f"Rejected rows removed: {removed.rejected_rows:,}.")
    if removed.inbox_copies:
        print(f"Files deleted whole from inbox/done and inbox/refused: {removed.inbox_copies:,}.")
    print("Later loads leave these users out. Models keep what they learned, until they are rebuilt.")
    if (old := workspace.home / MOVED).exists():
        print(f"dpa: {old} still holds the events from before `dpa move`. Delete it.", file=sys.stderr)
    for model in removed.models_with_ids:
        print(
            f"dpa: the {model} model has user_id as a feature, so its checkpoints and registered versions "
            "still hold the ids. docs/privacy.md says how to remove them.",
            file=sys.stderr,
        )
