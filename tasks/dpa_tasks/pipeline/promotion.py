"""The last step: the newest version takes the `champion` alias if it passes the gate."""

import logging
from dataclasses import dataclass

import numpy as np
import polars as pl

from dpa_core.errors import DpaError
from dpa_core.models.snapshot import Published, Snapshot
from dpa_core.refitting.fits import read_snapshot
from dpa_core.store.events import Selection
from dpa_core.store.versions import Move, Ruling, Version
from dpa_core.training.forks import is_tainted
from dpa_core.training.judgement import find_fault, is_behind
from dpa_core.workspace import REFITS, Workspace
from dpa_tasks.pipeline import fits
from dpa_tasks.pipeline.alias import move_alias, reconcile
from dpa_tasks.pipeline.scorers import scorer_of
from dpa_tasks.pipeline.training import recipe_of
from dpa_tasks.registry.tracking import Tracking, reaching_mlflow, registered_name

logger = logging.getLogger(__name__)

_PROBE_ROWS = 500


@dataclass(frozen=True)
class Promotion:
    moved: bool
    version: int | None
    """The champion, afterwards."""
    message: str


@reaching_mlflow()
def promote(workspace: Workspace, model: str, wait: bool = True) -> Promotion:
    """Raises `DpaError` when the gate refuses a version, once."""
    versions = workspace.versions(model)
    with workspace.database.lock(f"registry-{model}", wait):
        challenger, champion = versions.newest(), versions.champion()
        if challenger is None or challenger.gate is not None:
            return Promotion(False, champion.number if champion else None, "No new version to promote")

        tracking = Tracking.connect(workspace)
        move = reconcile(tracking, model)
        current = move.target if move else None
        if versions.newest() is None:  # it is another registry than the one that the version went to
            return Promotion(False, current, "No new version to promote")
        ruling, reason = _rule(tracking, model, challenger, move)
        if ruling == "promoted":
            move_alias(tracking, model, current, challenger.number)
        _record(tracking, model, challenger, ruling, reason)

    message = f"Version {challenger.number} of {registered_name(model)} was {ruling}: {reason}."
    if ruling == "refused":
        raise DpaError(
            f"{message} " + (f"Version {current} stays champion." if current else "There is no champion.")
        )
    logger.info(message)
    return Promotion(ruling == "promoted", challenger.number if ruling == "promoted" else current, message)


def _rule(tracking: Tracking, model: str, challenger: Version, move: Move | None) -> tuple[Ruling, str]:
    workspace = tracking.workspace
    if move and move.pinned:
        return "passed over", f"{move.by} has pinned the champion; `dpa release {model}` lets it move"
    recipe = workspace.model(model)
    if is_tainted(recipe, challenger.head) or not workspace.ledger(model).is_live(challenger.head):
        return "passed over", "a rebuild or a rollback has abandoned what it learned"
    champion = workspace.versions(model).champion()
    if champion and is_tainted(recipe, champion.head):
        champion = None  # one that learned retracted events is no standard
    if champion and (behind := is_behind(challenger.head, champion.head)):
        return "passed over", behind
    fault = (
        _judge_fit(tracking, model, challenger)
        if model in REFITS
        else _judge_chain(tracking, model, challenger, champion)
    )
    return ("refused", fault) if fault else ("promoted", "it passed the gate")


def _judge_chain(tracking: Tracking, model: str, challenger: Version, champion: Version | None) -> str | None:
    workspace = tracking.workspace
    recipe = recipe_of(workspace, model, challenger)
    in_memory = Snapshot(model, scorer_of(recipe, challenger.head), pl.DataFrame())
    recent = Selection(recipe.batch, challenger.head.position.newest_window)
    rows = next(recipe.store.scan(recipe.kinds[0], in_memory.columns, recent, ordered=False), pl.DataFrame())
    return _fails_to_load(tracking, model, challenger, in_memory, rows) or find_fault(
        workspace.ledger(model), challenger.head, champion.head if champion else None, recipe.settings.gate
    )


def _judge_fit(tracking: Tracking, model: str, challenger: Version) -> str | None:
    """Not against the champion, which has learned the events that were held out."""
    workspace = tracking.workspace
    refit = workspace.refit(model, frozen=workspace.runs.get(challenger.run_id).settings)
    if fault := fits.lost_to_baseline(workspace, refit, challenger.head):
        return fault
    fitted = read_snapshot(workspace.files, refit, challenger.head)
    rows = fitted.table().head(_PROBE_ROWS).cast(pl.String)
    return _fails_to_load(tracking, model, challenger, fitted, rows)


def _fails_to_load(
    tracking: Tracking, model: str, challenger: Version, in_memory: Published, rows: pl.DataFrame
) -> str | None:
    from dpa_tasks.registry.models import load_version

    columns = in_memory.columns or ["product_id"]
    blank = pl.DataFrame({name: [None] for name in columns}, dict.fromkeys(columns, pl.String))
    probe = pl.concat([blank, rows.head(_PROBE_ROWS)], how="diagonal").select(columns)
    expected = in_memory.score(probe)
    try:
        scores = load_version(tracking, model, challenger.number).predict(probe.to_pandas())
    except (DpaError, FileNotFoundError, ValueError, pl.exceptions.ComputeError) as error:
        return f"it does not load back from the registry ({error})"
    if not np.isfinite(expected).all():
        return "some of its scores are not finite"
    if not np.array_equal(np.asarray(scores), expected):
        return "loaded back from the registry, it gives other scores than in memory"
    return None


def _record(tracking: Tracking, model: str, version: Version, ruling: Ruling, reason: str) -> None:
    """MLflow first: until the ledger has the ruling, a retry does all of it again."""
    tracking.client.set_model_version_tag(
        registered_name(model), str(version.number), "gate", f"{ruling}: {reason}"
    )
    if mlflow_run := tracking.workspace.runs.get(version.run_id).mlflow_run:
        tracking.client.set_tag(mlflow_run, "gate", f"{ruling}: {reason}")
    tracking.workspace.versions(model).rule(version.number, ruling, reason)
