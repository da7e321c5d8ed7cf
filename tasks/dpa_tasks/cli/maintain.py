from dpa_tasks.cli.options import Home


def maintain(home: Home = None) -> None:
    """Compact events, and remove what the retention settings no longer keep."""
    from dpa_core.workspace import Workspace
    from dpa_tasks import maintenance

    print(maintenance.maintain(Workspace.open(home)))
