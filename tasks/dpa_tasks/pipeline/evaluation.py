"""The third step: bring MLflow up to date with the ledger, and register the snapshot."""

import logging
from dataclasses import dataclass
from typing import Any

from dpa_core.clock import iso
from dpa_core.models.recipe import Recipe
from dpa_core.models.snapshot import Snapshot
from dpa_core.store.ledger import Entry, Head
from dpa_core.store.runs import Outcome, Run
from dpa_core.store.versions import Version
from dpa_core.workspace import REFITS, Workspace
from dpa_tasks.pipeline import fits
from dpa_tasks.pipeline.alias import reconcile
from dpa_tasks.pipeline.publication import Publication
from dpa_tasks.registry.tracking import DATA_DOCS, Tracking, reaching_mlflow

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Report:
    mlflow_url: str | None = None
    data_docs_url: str | None = None
    version: int | None = None
    held: tuple[str, ...] = ()
    """A message for each window that was held."""
    failed: tuple[str, ...] = ()
    """A message for each part of a refit that failed alone."""


@reaching_mlflow()
def evaluate(workspace: Workspace, run_id: int, wait: bool = True, plots: bool = True) -> Report:
    """Also logs the steps of earlier runs that died, or that found MLflow down. Plots take a second."""
    model = workspace.runs.get(run_id).model
    with workspace.database.lock(f"registry-{model}", wait):
        run = workspace.runs.get(run_id)
        outcome, ledger, versions = run.outcome, workspace.ledger(model), workspace.versions(model)
        assert outcome is not None, "evaluate follows train"
        if (head := outcome.head) is None:
            return Report()
        frozen = outcome.batch, run.settings, outcome.catalog_version
        recipe = None if model in REFITS else workspace.recipe(model, *frozen)
        publication = Publication(workspace, run, head, recipe)
        entries = ledger.to_log(run.id, head)
        sources = [
            workspace.runs.get(source) for source in sorted({run.id, *(entry.run_id for entry in entries)})
        ]
        held = tuple(message for source in sources for message in source.validation.held)
        if not (entries or held or outcome.failed or run.mlflow_run or publication.is_due()):
            return Report()

        tracking = Tracking.connect(workspace)
        reconcile(tracking, model)
        mlflow_run = run.mlflow_run or _start_run(tracking, run, head)
        if recipe:
            _log_run(tracking, mlflow_run, run, outcome, head, recipe, entries, plots)
        else:
            fits.log_run(tracking, mlflow_run, run, head)
        data_docs = _log_data_docs(tracking, mlflow_run, sources)
        newest = versions.newest()
        if publication.is_due():
            key = publication.key
            number = (
                _register(tracking, mlflow_run, run, outcome, head, publication.snapshot, key)
                if recipe
                else fits.register(tracking, mlflow_run, run, head, key)
            )
            newest = Version(number, run.id, key, head)
            versions.add(newest)
            logger.info("%s: registered version %d", model, newest.number)
        tracking.client.set_terminated(mlflow_run)
        tracking.mark_killed(source.mlflow_run for source in sources if source.id != run.id)
        ledger.mark_logged(run.id, head)
        url = tracking.run_url(model, mlflow_run)
        version = newest.number if newest and newest.run_id == run.id else None
        data_docs_url = tracking.run_url(model, mlflow_run, DATA_DOCS) if data_docs else None
        return Report(url, data_docs_url, version, held, outcome.failed)


def _start_run(tracking: Tracking, run: Run, head: Head) -> str:
    name = f"{run.model} until {iso(head.position.marks.end)}"
    mlflow_run = str(tracking.client.create_run(tracking.experiment(run.model), run_name=name).info.run_id)
    tracking.workspace.runs.link(run.id, mlflow_run)
    return mlflow_run


def _log_run(
    tracking: Tracking,
    mlflow_run: str,
    run: Run,
    outcome: Outcome,
    head: Head,
    recipe: Recipe[Any],
    entries: list[Entry],
    plots: bool,
) -> None:
    from dpa_tasks.registry import run_log

    lineage = run_log.describe_lineage(run, outcome, head)
    run_log.log_settings(tracking, mlflow_run, run_log.describe_settings(recipe), lineage | outcome.notes)
    if entries:
        run_log.extend_series(tracking, run.model, entries)
        run_log.log_metrics(tracking, mlflow_run, entries, outcome)
    if entries and plots:
        run_log.log_plots(tracking, mlflow_run, recipe, tracking.workspace.ledger(run.model), outcome)


def _log_data_docs(tracking: Tracking, mlflow_run: str, sources: list[Run]) -> bool:
    """The page that the links open is the newest that shows a held window, or else the newest."""
    pages = [
        (bool(run.validation.held), run.id, run.validation.data_docs)
        for run in sources
        if run.validation.data_docs
    ]
    for rank, (_, source, page) in enumerate(sorted(pages, reverse=True)):
        name = DATA_DOCS.replace(".html", f"_{source}.html") if rank else DATA_DOCS
        tracking.client.log_text(mlflow_run, tracking.workspace.files.read(page).decode(), name)
    if pages:
        link = tracking.run_url(sources[0].model, mlflow_run, DATA_DOCS)
        held = [f"- {message}" for run in sources for message in run.validation.held[:10]]
        tracking.client.set_tag(
            mlflow_run, "mlflow.note.content", "\n".join([f"[Data Docs]({link})\n", *held[:10]])
        )
    return bool(pages)


def _register(
    tracking: Tracking, mlflow_run: str, run: Run, outcome: Outcome, head: Head, snapshot: Snapshot, key: str
) -> int:
    from dpa_tasks.registry import models, run_log

    run_log.log_snapshot(tracking, mlflow_run, snapshot, head)
    return models.register(
        tracking, run.model, mlflow_run, snapshot, key, run_log.describe_lineage(run, outcome, head)
    )
