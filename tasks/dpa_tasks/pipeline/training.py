"""The second step: make the plan's steps, or plan again if the chain has moved on."""

import logging
from typing import Any

from dpa_core.models.recipe import Recipe
from dpa_core.refitting.fitting import make_fit
from dpa_core.store.ledger import HeadMoved
from dpa_core.store.runs import Outcome, Plan, Run
from dpa_core.store.versions import Version
from dpa_core.training.planner import fingerprint
from dpa_core.training.scorecard import Rival
from dpa_core.training.trainer import Trainer
from dpa_core.workspace import REFITS, Workspace
from dpa_tasks.pipeline.planning import plan_run
from dpa_tasks.pipeline.scorers import scorer_of
from dpa_tasks.spark import sharing_spark, tutor_for

logger = logging.getLogger(__name__)


def train(workspace: Workspace, run_id: int, wait: bool = True) -> int:
    """Returns the id of the run that was carried out, which is a new one if it had to plan again."""
    run = workspace.runs.get(run_id)
    carry_out = make_fit if run.model in REFITS else _carry_out
    with workspace.database.lock(f"train-{run.model}", wait), sharing_spark():
        while (run := workspace.runs.get(run_id)).plan is not None:
            try:
                workspace.runs.finish(run.id, carry_out(workspace, run, run.plan))
            except HeadMoved:
                logger.info(
                    "%s: the chain or its events have changed since this was planned: planning again",
                    run.model,
                )
                run_id = plan_run(workspace, run.model, run.request)
    return run_id


def recipe_of(workspace: Workspace, model: str, version: Version) -> Recipe[Any]:
    """The one that a version was made by."""
    run = workspace.runs.get(version.run_id)
    assert run.outcome is not None
    return workspace.recipe(model, run.outcome.batch, run.settings, run.outcome.catalog_version)


def _carry_out(workspace: Workspace, run: Run, plan: Plan) -> Outcome:
    ledger = workspace.ledger(run.model)
    head = ledger.head()
    resuming = head is not None and ledger.made_by(head) == run.id
    if not resuming and (head.step_id if head else 0) != plan.expected:
        raise HeadMoved
    start = head if resuming else plan.parent
    if start is None or not plan.steps:
        return Outcome(head, plan.batch, catalog_version=plan.catalog_version)
    # Maintenance may have dropped the checkpoint that a rebuild was to start from.
    lost = (
        plan.rebuild
        and not resuming
        and start.checkpoint
        and all(each.checkpoint != start.checkpoint for each in ledger.heads())
    )
    decided = plan.decisions != workspace.decisions(run.model).mark()
    if lost or decided or start.revision != workspace.events.revision():
        raise HeadMoved
    recipe = workspace.recipe(run.model, plan.batch, run.settings, plan.catalog_version)
    if fingerprint(recipe) != start.fingerprint:  # the settings for pixels' ids have changed since
        raise HeadMoved
    champion = workspace.versions(run.model).champion()
    rival = None
    if champion and run.validation.windows and workspace.files.has_folder(champion.head.checkpoint):
        rival = Rival(scorer_of(recipe_of(workspace, run.model, champion), champion.head), champion.head)
    trainer = Trainer(recipe, ledger, workspace.files, rival, tutor_for(workspace, recipe))
    return trainer.follow(run.id, plan, start)
