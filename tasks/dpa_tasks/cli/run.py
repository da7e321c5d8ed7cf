from datetime import UTC, datetime
from enum import StrEnum
from importlib import import_module
from typing import TYPE_CHECKING, Annotated

import typer

from dpa_core.errors import DpaError
from dpa_tasks.cli.allocators import spare_the_allocators
from dpa_tasks.cli.options import Home, Model, PartialHistory, time_option

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from dpa_core.workspace import Workspace

Models = StrEnum("Models", [*Model, "all"])  # type: ignore[misc]

_HOLDS_SHOWN = 5
_FOR_LOGGING = (
    "dpa_tasks.registry.models",
    "dpa_tasks.registry.run_log",
    "mlflow.store.tracking.sqlalchemy_store",
)


def run(
    model: Annotated[Models, typer.Argument(show_default=False)],
    until: Annotated[
        datetime | None, time_option("Train every window that ends by then. Default: now.")
    ] = None,
    restate_from: Annotated[datetime | None, time_option("First rebuild the model from this time.")] = None,
    partial_history: PartialHistory = False,
    home: Home = None,
) -> None:
    """Validate, train, log and promote, as the model's DAG does. No server is needed."""
    spare_the_allocators()
    from dpa_tasks.validation.aside import validator_aside

    with validator_aside() as validator:
        from dpa_core.workspace import MODELS, Workspace

        workspace, names = Workspace.open(home), [name for name in MODELS if model in (name, "all")]
        for module in _FOR_LOGGING:  # now, while the other process is loading too
            import_module(module)
        run_models(workspace, names, until or datetime.now(UTC), restate_from, partial_history, validator)


def run_models(
    workspace: "Workspace",
    models: list[str],
    until: datetime,
    restate_from: datetime | None = None,
    partial_history: bool = False,
    validator: "Executor | None" = None,
) -> None:
    """One model's trouble does not stop the next. It is raised at the end."""
    from dpa_tasks import pipeline
    from dpa_tasks.ingest import store_served_events
    from dpa_tasks.spark import sharing_spark

    store_served_events(workspace)
    problems = []
    for name in models:
        try:
            with sharing_spark():
                run_id = pipeline.validate(
                    workspace,
                    name,
                    until,
                    restate_from=restate_from,
                    partial_history=partial_history,
                    validator=validator,
                )
                if validator and name == models[-1]:
                    validator.shutdown(wait=False)  # training has a use for its memory
                run_id = pipeline.train(workspace, run_id)
            report = pipeline.evaluate(workspace, run_id)
            held = report.held
            problems += [f"{name}: {message}" for message in (*report.failed, *held[:_HOLDS_SHOWN])]
            if held and (page := workspace.runs.get(run_id).validation.data_docs):
                problems.append(f"{name}: windows held: {len(held)}. See {workspace.files.locate(page)}")
            champion = pipeline.promote(workspace, name).version
            print(f"{name}: " + (f"version {champion} is champion" if champion else "no champion yet"))
        except DpaError as error:
            problems.append(str(error))
    if problems:
        raise DpaError("\n".join(problems))
