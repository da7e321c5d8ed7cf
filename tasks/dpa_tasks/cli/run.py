from datetime import UTC, datetime
from enum import StrEnum
from typing import Annotated

import typer

from dpa_core.errors import DpaError
from dpa_tasks.cli.options import Home, Model, time_option

Models = StrEnum("Models", [*Model, "all"])  # type: ignore[misc]

_HOLDS_SHOWN = 5


def run(
    model: Annotated[Models, typer.Argument(show_default=False)],
    until: Annotated[
        datetime | None, time_option("Train every window that ends by then. Default: now.")
    ] = None,
    restate_from: Annotated[datetime | None, time_option("First rebuild the model from this time.")] = None,
    home: Home = None,
) -> None:
    """Validate, train, log and promote, as the model's DAG does. No server is needed."""
    from dpa_core.workspace import Workspace
    from dpa_tasks import pipeline

    workspace = Workspace.open(home)
    problems = []
    for name in [each.value for each in Model if model in (each, "all")]:
        try:
            run_id = pipeline.validate(workspace, name, until or datetime.now(UTC), restate_from=restate_from)
            run_id = pipeline.train(workspace, run_id)
            held = pipeline.evaluate(workspace, run_id).held
            problems += [f"{name}: {message}" for message in held[:_HOLDS_SHOWN]]
            if held and (page := workspace.runs.get(run_id).validation.data_docs):
                problems.append(f"{name}: windows held: {len(held)}. See {workspace.files.path(page)}")
            champion = pipeline.promote(workspace, name).version
            print(f"{name}: " + (f"version {champion} is champion" if champion else "no champion yet"))
        except DpaError as error:
            problems.append(str(error))
    if problems:
        raise DpaError("\n".join(problems))
