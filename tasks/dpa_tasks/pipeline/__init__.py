"""A model's run: validate, train, evaluate, promote. Each is safe to repeat, and to run beside its twin.

With `wait=False`, a step raises `Busy` where it would wait for another process.
"""

from datetime import datetime

from dpa_core.store.database import Busy
from dpa_core.workspace import Workspace
from dpa_tasks.pipeline.evaluation import Report, evaluate
from dpa_tasks.pipeline.planning import validate
from dpa_tasks.pipeline.promotion import Promotion, promote
from dpa_tasks.pipeline.training import train
from dpa_tasks.spark import sharing_spark

__all__ = ["Busy", "Promotion", "Report", "evaluate", "promote", "run", "train", "validate"]


def run(
    workspace: Workspace,
    model: str,
    until: datetime,
    restate_from: datetime | None = None,
    plots: bool = True,
) -> Report:
    with sharing_spark():
        run_id = validate(workspace, model, until, restate_from=restate_from)
        run_id = train(workspace, run_id)
    report = evaluate(workspace, run_id, plots=plots)
    promote(workspace, model)
    return report
