"""Runs of the pipeline. Tasks pass on only a run's id; what they share is here."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import sqlalchemy as sa

from dpa_core import clock
from dpa_core.chain.steps import Step
from dpa_core.errors import DpaError
from dpa_core.evaluation.metrics import Band
from dpa_core.store.database import Database
from dpa_core.store.ledger import Head
from dpa_core.store.records import from_json, to_json
from dpa_core.store.schema.ledger import runs
from dpa_core.store.schema.reports import reports


@dataclass(frozen=True)
class Request:
    until: int
    restate_from: int | None = None
    airflow_run: str | None = None
    review_from: int | None = None
    """Rebuild if the data from then to `until` has changed since it was trained, as a backfill must."""
    partial_history: bool = False
    """A rebuild may do without the events that retention has deleted."""


@dataclass(frozen=True)
class Refitting:
    """Where the one step of a refit's plan leads."""

    target: Head
    """With no checkpoint if it is to be fitted; otherwise only the marks or the held days move on."""
    retry: bool = False
    """The inputs are the same as before, but a part failed then."""


@dataclass(frozen=True)
class Plan:
    """Frozen by validation, carried out by training."""

    batch: int
    expected: int
    """The id of the chain's newest step, when this was planned."""
    parent: Head | None
    """None while there are no events to start a chain with."""
    steps: tuple[Step, ...] = ()
    rebuild: str | None = None
    """Why it starts a new generation."""
    decisions: int = 0
    """The mark of the decisions that it follows."""
    refitting: Refitting | None = None
    catalog_version: int = 0
    """The newest edition that it sees."""


@dataclass(frozen=True)
class Validation:
    windows: int = 0
    held: tuple[str, ...] = ()
    """A message for each window that this run is the first to hold."""
    data_docs: str | None = None


@dataclass(frozen=True)
class Outcome:
    head: Head | None
    batch: int
    parent: Head | None = None
    rebuild: str | None = None
    auc: float | None = None
    bands: tuple[Band, ...] = ()
    notes: dict[str, int | str] = field(default_factory=dict)
    failed: tuple[str, ...] = ()
    """A message for each part of a refit that failed alone."""
    catalog_version: int = 0


@dataclass(frozen=True)
class Run:
    id: int
    model: str
    request: Request
    settings: dict[str, Any]
    """The model's, when the run was planned."""
    validation: Validation
    plan: Plan | None
    outcome: Outcome | None
    mlflow_run: str | None


class Runs:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, model: str, request: Request, settings: object, plan: Plan, validation: Validation) -> int:
        records = {"request": request, "settings": settings, "plan": plan, "validation": validation}
        values = {name: to_json(record) for name, record in records.items()}
        with self._database.write() as connection:
            added = runs.insert().values(model=model, created_at=clock.now(), **values)
            return int(connection.execute(added.returning(runs.c.id)).scalar_one())

    def get(self, run_id: int) -> Run:
        with self._database.read() as connection:
            row = connection.execute(runs.select().where(runs.c.id == run_id)).first()
        if row is None:
            raise DpaError(f"This workspace has no run {run_id}. Clear the DAG run from its first task.")
        return Run(
            row.id,
            row.model,
            from_json(Request, row.request),
            row.settings,
            from_json(Validation, row.validation),
            row.plan and from_json(Plan, row.plan),
            row.outcome and from_json(Outcome, row.outcome),
            row.mlflow_run,
        )

    def finish(self, run_id: int, outcome: Outcome) -> None:
        self._update(run_id, plan=None, outcome=to_json(outcome))

    def link(self, run_id: int, mlflow_run: str) -> None:
        self._update(run_id, mlflow_run=mlflow_run)

    def relink(self, copies: Mapping[str, str]) -> None:
        """Runs and reports link to the copies of their MLflow runs from now on."""
        with self._database.write() as connection:
            for table in (runs, reports):
                for old in copies.keys() & set(connection.scalars(sa.select(table.c.mlflow_run))):
                    connection.execute(
                        table.update().where(table.c.mlflow_run == old).values(mlflow_run=copies[old])
                    )

    def _update(self, run_id: int, **values: object) -> None:
        with self._database.write() as connection:
            connection.execute(sa.update(runs).where(runs.c.id == run_id).values(**values))
