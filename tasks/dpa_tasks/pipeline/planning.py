"""The first step: judge each window that has new events, and freeze a plan."""

import logging
from datetime import datetime
from uuid import uuid4

from dpa_core import clock
from dpa_core.chain.steps import Verdict
from dpa_core.store.ledger import Head
from dpa_core.store.runs import Plan, Request, Validation
from dpa_core.training.planner import draft_plan
from dpa_core.workspace import Workspace

logger = logging.getLogger(__name__)


def validate(
    workspace: Workspace,
    model: str,
    until: datetime,
    airflow_run: str | None = None,
    restate_from: datetime | None = None,
) -> int:
    """Returns the run's id. `until` is cut back to the last window that is complete by the clock."""
    restate = clock.to_micros(restate_from) if restate_from else None
    return plan_run(workspace, model, Request(clock.to_micros(until), restate, airflow_run))


def plan_run(workspace: Workspace, model: str, request: Request) -> int:
    ledger = workspace.ledger(model)
    head = ledger.head()
    recipe = workspace.recipe(model)
    draft = draft_plan(recipe, ledger, head, request, clock.now())
    faults: list[tuple[str, ...]] = []
    data_docs = None
    if draft.checks:
        from dpa_tasks.validation.data_docs import render_data_docs
        from dpa_tasks.validation.suite import run_suite

        findings = run_suite(model, draft.checks)
        faults, data_docs = findings.faults, f"data_docs/{model}/{uuid4().hex}.html"
        with workspace.files.create(data_docs) as file:
            file.write(render_data_docs(model, draft.checks, findings).encode())

    plan = draft.judged(faults, recipe.width)
    verdicts = {verdict.window: verdict for step in plan.steps for verdict in step.verdicts}
    held = tuple(describe_hold(verdict) for verdict in verdicts.values() if _newly_held(verdict, head))
    _log_plan(model, plan, len(verdicts), len(held))
    if plan.steps and recipe.unsupplied:
        logger.info("%s: the data does not supply %s", model, ", ".join(recipe.unsupplied))
    return workspace.runs.add(
        model, request, recipe.settings, plan, Validation(len(verdicts), held, data_docs)
    )


def describe_hold(verdict: Verdict) -> str:
    return f"The window from {clock.iso(verdict.window)} is held: {'; '.join(verdict.faults)}"


def _newly_held(verdict: Verdict, head: Head | None) -> bool:
    return not verdict.passed and not (head and verdict.window in head.position.held)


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
        logger.info(
            "%s: nothing to do: it is trained until %s, and no new events reach that time", model, start
        )
        return
    end = clock.iso(plan.steps[-1].marks.end)
    logger.info("%s: from %s to %s, windows with new events: %d, held: %d", model, start, end, windows, held)
