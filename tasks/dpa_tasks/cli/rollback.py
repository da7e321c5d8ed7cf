from getpass import getuser
from typing import Annotated

import typer

from dpa_tasks.cli.options import Home, Model


def rollback(
    model: Annotated[Model, typer.Argument(show_default=False)],
    to: Annotated[int | None, typer.Option(min=1, help="The version. Default: the champion before.")] = None,
    home: Home = None,
) -> None:
    """Move `champion` back and pin it. Training goes back too, and holds the windows learned since."""
    from dpa_core.training.holds import list_windows
    from dpa_core.workspace import Workspace
    from dpa_tasks.pipeline.alias import roll_back

    workspace = Workspace.open(home)
    version = roll_back(workspace, model.value, to, getuser())
    held = sum(window.state == "held" for window in list_windows(workspace, model.value))
    print(f"{model}: version {version} is champion, and stays so until `dpa release {model}`.")
    print(f"Windows held: {held}. See `dpa held list {model}`, and accept the good ones.")


def release(
    model: Annotated[Model, typer.Argument(show_default=False)],
    new_registry: Annotated[
        bool, typer.Option("--new-registry", help="On shared stores, give up the versions in a lost MLflow.")
    ] = False,
    home: Home = None,
) -> None:
    """Unpin `champion` after a rollback or a move by hand, so that the gate can move it again."""
    from dpa_core.workspace import Workspace
    from dpa_tasks import pipeline
    from dpa_tasks.pipeline import alias

    workspace = Workspace.open(home)
    released = alias.release(workspace, model.value, getuser(), new_registry)
    champion = pipeline.promote(workspace, model.value).version
    print(
        f"{model}: {'released' if released else 'not pinned'}. The champion is version {champion or 'none'}."
    )
