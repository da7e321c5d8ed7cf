"""The first step: judge each window that has new events, and freeze a plan."""

import logging
from collections.abc import Sequence
from concurrent.futures import BrokenExecutor, Executor
from dataclasses import replace
from datetime import datetime

from dpa_core import clock
from dpa_core.chain.checks import Check
from dpa_core.chain.steps import Verdict
from dpa_core.errors import Unavailable
from dpa_core.models.recipe import Recipe
from dpa_core.refitting.planner import RefitDraft, draft_refit, period_of
from dpa_core.store.database import Busy
from dpa_core.store.runs import Plan, Request, Validation
from dpa_core.training.planner import Draft, draft_plan
from dpa_core.workspace import Workspace
from dpa_tasks.pipeline.alias import reconcile
from dpa_tasks.registry.tracking import Tracking, reaching_mlflow
from dpa_tasks.spark import reader_for, sharing_spark
from dpa_tasks.validation.windows import validate_windows

logger = logging.getLogger(__name__)


def validate(
    workspace: Workspace,
    model: str,
    until: datetime,
    airflow_run: str | None = None,
    restate_from: datetime | None = None,
    review_from: datetime | None = None,
    partial_history: bool = False,
    validator: Executor | None = None,
) -> int:
    """Returns the run's id. `until` is cut back to the last window that is complete by the clock.

    `restate_from` rebuilds from that time. `review_from` does so only if data between it and `until` has
    changed since it was trained. The suite runs on `validator`, if there is one.
    """
    _notice_moves(workspace, model)
    restate, review = (clock.to_micros(time) if time else None for time in (restate_from, review_from))
    request = Request(clock.to_micros(until), restate, airflow_run, review, partial_history)
    return plan_run(workspace, model, request, validator)


def plan_run(workspace: Workspace, model: str, request: Request, validator: Executor | None = None) -> int:
    head = workspace.ledger(model).head()
    recipe = workspace.model(model)
    mark, decisions = workspace.decisions(model).mark(), workspace.decisions(model).latest()
    with sharing_spark():
        draft: Draft | RefitDraft = (
            draft_plan(reader_for(workspace, recipe), head, request, decisions)
            if isinstance(recipe, Recipe)
            else draft_refit(workspace, model, head, request, decisions)
        )
    faults: list[tuple[str, ...]] = []
    data_docs = None
    if draft.checks:
        faults, data_docs = _judge(workspace, model, draft.checks, validator)

    plan = replace(draft.judged(faults, recipe.width), decisions=mark)
    verdicts = {verdict.window: verdict for step in plan.steps for verdict in step.verdicts}
    known = {*decisions, *(head.position.held if head else ())}
    held = tuple(
        _describe_hold(each) for each in verdicts.values() if not each.passed and each.window not in known
    )
    if isinstance(recipe, Recipe):
        _log_plan(model, plan, len(verdicts), len(held))
        if plan.steps and recipe.unsupplied:
            logger.info("%s: the data does not supply %s", model, ", ".join(recipe.unsupplied))
    else:
        _log_refit_plan(model, plan, recipe.needs)
    return workspace.runs.add(
        model, request, recipe.settings, plan, Validation(len(verdicts), held, data_docs)
    )


def _describe_hold(verdict: Verdict) -> str:
    return f"The window from {clock.iso(verdict.window)} is held: {'; '.join(verdict.faults)}"


def _judge(
    workspace: Workspace, model: str, checks: Sequence[Check], validator: Executor | None
) -> tuple[list[tuple[str, ...]], str]:
    if validator:
        try:
            return validator.submit(validate_windows, workspace.files, model, checks).result()
        except BrokenExecutor:
            logger.warning("%s: the process for validation was killed, so this one validates.", model)
    return validate_windows(workspace.files, model, checks)


def _notice_moves(workspace: Workspace, model: str) -> None:
    """A champion that someone has moved back by hand rewinds the chain before it learns any more."""
    if workspace.versions(model).newest() is None:
        return
    try:
        with workspace.database.lock(f"registry-{model}", wait=False), reaching_mlflow():
            reconcile(Tracking.connect(workspace), model)
    except Busy:
        pass  # the holder does the same
    except Unavailable as error:
        logger.warning("%s: training goes on. %s", model, error)


def _log_plan(model: str, plan: Plan, windows: int, held: int) -> None:
    if plan.parent is None:
        logger.info("%s: nothing to do: no complete window has events yet", model)
        return
    start = clock.iso(plan.parent.position.marks.end)
    if plan.rebuild:
        logger.info(
            "%s: rebuilding from %s as generation %d: %s", model, start, plan.parent.generation, plan.rebuild
        )
    if not plan.steps:
        logger.info("%s: nothing to do: it is trained until %s, and its data has not changed", model, start)
        return
    end = clock.iso(plan.steps[-1].marks.end)
    logger.info("%s: from %s to %s, windows with new events: %d, held: %d", model, start, end, windows, held)


def _log_refit_plan(model: str, plan: Plan, needs: str) -> None:
    if plan.refitting is None or plan.refitting.target.checkpoint:
        reason = "its inputs have not changed" if plan.parent else f"it needs {needs}"
        logger.info("%s: nothing to do: %s", model, reason)
    elif plan.refitting.target.events:
        period = period_of(plan.refitting.target)
        start, end = clock.iso(period.start), clock.iso(period.end)
        logger.info("%s: fitting from %s to %s, days left out: %d", model, start, end, len(period.held))
    else:
        logger.info("%s: fitting with no events, as no complete day has any that pass", model)
