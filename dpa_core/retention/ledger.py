"""Ledger rows that nothing reads any more. Live steps and their verdicts always stay."""

from dataclasses import replace

import sqlalchemy as sa

from dpa_core import clock
from dpa_core.retention.claims import read_claims
from dpa_core.store.records import from_json, to_json
from dpa_core.store.runs import Plan
from dpa_core.store.schema import metadata
from dpa_core.store.schema.ledger import runs, steps, verdicts
from dpa_core.workspace import Workspace


def drop_runs(workspace: Workspace, model: str) -> int:
    """Old runs that left nothing, such as those with nothing to do. Hold the model's training lock.

    Their age is by the clock: it is how long their Airflow tasks can be cleared one by one.
    """
    before = clock.now() - workspace.settings.retention.run_days * clock.DAY
    old = sa.and_(runs.c.model == model, runs.c.created_at < before)
    pointers = [
        key.parent for table in metadata.tables.values() for key in table.foreign_keys if key.references(runs)
    ]
    unused = [runs.c.id.not_in(sa.select(column).where(column.is_not(None))) for column in pointers]
    ledger = workspace.ledger(model)
    resumable = ledger.made_by(head) if (head := ledger.head()) else None
    with workspace.database.write() as connection:
        dropped = connection.execute(runs.delete().where(old, runs.c.mlflow_run.is_(None), *unused)).rowcount
        # What is left died half way. Emptied, its plan claims no checkpoint, and a retry plans again.
        died = sa.select(runs.c.id, runs.c.plan).where(old, runs.c.plan.is_not(None), runs.c.id != resumable)
        for row in connection.execute(died).all():
            emptied = replace(from_json(Plan, row.plan), parent=None, steps=())
            connection.execute(runs.update().where(runs.c.id == row.id).values(plan=to_json(emptied)))
    return dropped


def drop_abandoned_steps(workspace: Workspace, model: str) -> int:
    """Those in the lineage of no claim, with their verdicts. Hold the model's training lock."""
    if (head := workspace.ledger(model).head()) is None:
        return 0
    newest_claimed: dict[int, int] = {}
    for claim in read_claims(workspace, model):
        generation = claim.head.generation
        newest_claimed[generation] = max(claim.head.step_id, newest_claimed.get(generation, 0))
    doomed = sa.select(steps.c.id).where(
        steps.c.model == model,
        steps.c.abandoned_by.is_not(None),
        steps.c.end <= head.position.marks.end,  # later ones tell an unfinished rebuild how far to go
        *(
            (steps.c.abandoned_by <= generation) | (steps.c.id > step)
            for generation, step in newest_claimed.items()
        ),
    )
    with workspace.database.write() as connection:
        connection.execute(verdicts.delete().where(verdicts.c.step_id.in_(doomed)))
        return connection.execute(steps.delete().where(steps.c.id.in_(doomed))).rowcount
