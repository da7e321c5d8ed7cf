from dpa_tasks.cli.options import Home


def move(home: Home = None) -> None:
    """Take an embedded workspace to the stores that its settings and MLFLOW_TRACKING_URI name."""
    from dpa_core.store.moved import MOVED
    from dpa_core.workspace import Workspace
    from dpa_tasks import moving

    workspace, line = Workspace.open(home), None
    for line in moving.move(workspace):
        print(line, flush=True)
    if line is None:
        print("Nothing was left to move.")
    if (old := workspace.home / MOVED).exists():
        print(f"The old stores are in {old}. Delete that folder once `dpa doctor` finds no problem.")
