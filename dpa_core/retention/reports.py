"""What old runs have on show: their Data Docs pages, and their links to MLflow runs."""

import sqlalchemy as sa

from dpa_core.clock import DAY
from dpa_core.retention.files import ABANDONED_AFTER, older_than
from dpa_core.retention.thinning import data_time
from dpa_core.store.records import from_json
from dpa_core.store.runs import Outcome
from dpa_core.store.schema.ledger import runs, steps, verdicts, versions
from dpa_core.training.holds import list_windows
from dpa_core.workspace import Workspace

_PAGE = runs.c.validation["data_docs"].as_string()


def unlist_reports(workspace: Workspace, model: str) -> list[str]:
    """Returns the pages that it unlisted. Hold the model's registry lock."""
    if (head := workspace.ledger(model).head()) is None:
        return []
    before = data_time(head) - workspace.settings.retention.run_days * DAY
    query = sa.select(runs.c.id, runs.c.outcome, runs.c.validation).where(
        runs.c.model == model,
        runs.c.outcome.is_not(None),
        runs.c.mlflow_run.is_not(None) | _PAGE.is_not(None),
        runs.c.id.not_in(_still_shown(workspace, model)),
    )
    with workspace.database.write() as connection:
        old = [
            row
            for row in connection.execute(query)
            if (reached := from_json(Outcome, row.outcome).head) and data_time(reached) < before
        ]
        for row in old:
            bare = {"mlflow_run": None, "validation": row.validation | {"data_docs": None}}
            connection.execute(runs.update().where(runs.c.id == row.id).values(bare))
    return [page for row in old if (page := row.validation["data_docs"])]


def delete_pages(workspace: Workspace, model: str, unlisted: list[str]) -> int:
    """Those just unlisted, and any that no run has listed for a while. Returns how many."""
    with workspace.database.read() as connection:
        listed = connection.scalars(sa.select(_PAGE).where(runs.c.model == model, _PAGE.is_not(None))).all()
    pages = [file for file in workspace.files.walk(f"data_docs/{model}") if file.name.endswith(".html")]
    doomed = (older_than(pages, ABANDONED_AFTER) - set(listed)) | (
        {page.name for page in pages} & set(unlisted)
    )
    workspace.files.delete(*doomed)
    return len(doomed)


def linked_mlflow_runs(workspace: Workspace, model: str) -> set[str]:
    query = sa.select(runs.c.mlflow_run).where(runs.c.model == model, runs.c.mlflow_run.is_not(None))
    with workspace.database.read() as connection:
        return set(connection.scalars(query))


def _still_shown(workspace: Workspace, model: str) -> sa.CompoundSelect[int]:
    """The runs that made a kept version, that have yet to be logged, or that show a held window."""
    live = sa.and_(steps.c.model == model, steps.c.abandoned_by.is_(None))
    windows = [window.start for window in list_windows(workspace, model) if window.state == "held"]
    held = steps.c.id.in_(sa.select(verdicts.c.step_id).where(verdicts.c.window.in_(windows)))
    unlogged = sa.and_(steps.c.logged_by.is_(None), ~steps.c.empty)
    return sa.union(
        sa.select(versions.c.run_id),
        sa.select(steps.c.run_id).where(live, held | unlogged),
        sa.select(steps.c.logged_by).where(live, held, steps.c.logged_by.is_not(None)),
    )
