from dpa_tasks.cli.options import Home


def init(home: Home = None) -> None:
    """Make a workspace with a commented dpa.toml. One that is there is kept."""
    from dpa_core.feeds.settings import ALL_KINDS
    from dpa_core.workspace import Workspace

    workspace = Workspace.create(home)
    workspace.events.newest_batch()  # makes the database
    workspace.files.make_folders("inbox", *(f"inbox/{kind}" for kind in ALL_KINDS))
    print(f"The workspace is {workspace.home}. Next: `dpa ingest`, then `dpa run all` or `dpa up`.")
