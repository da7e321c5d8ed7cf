"""The DAGs, as Airflow loads them."""

from collections.abc import Iterator
from importlib.resources import files
from typing import Any

from airflow.dag_processing.dagbag import DagBag

from tools.reference.markdown import code, table

_INTRODUCTION = """\
[Airflow](../airflow.md) covers intervals, backfills and alerts. Schedules are cron expressions, in UTC."""


def paragraphs() -> Iterator[str]:
    bag = DagBag(str(files("dpa_dags")))
    if bag.import_errors:
        raise SystemExit(f"The DAGs do not load: {bag.import_errors}")
    dags: dict[str, Any] = dict(sorted(bag.dags.items()))
    yield from ["# DAGs", _INTRODUCTION]
    yield table(["DAG", "Schedule", "Does", "Updates the asset"], map(_overview, dags.values()))

    alike: dict[tuple[str, str], list[str]] = {}
    for name, dag in dags.items():
        tasks = table(["Task", "After", "Timeout", "Does"], map(_task, dag.tasks))
        parameters = table(["Parameter", "In the form", "Meaning"], map(_parameter, dag.params.items()))
        alike.setdefault((tasks, parameters), []).append(name)
    for tables, names in alike.items():
        yield from [f"## {code(names)}", *tables]


def _overview(dag: Any) -> tuple[str, ...]:
    assets = sorted(asset.name for task in dag.tasks for asset in task.outlets)
    return f"`{dag.dag_id}`", f"`{dag.timetable.expression}`", dag.description, code(assets)


def _task(task: Any) -> tuple[str, ...]:
    hours = task.execution_timeout.total_seconds() / 3600
    return f"`{task.task_id}`", code(sorted(task.upstream_task_ids)), f"{hours:g} h", task.doc_md


def _parameter(named: tuple[str, Any]) -> tuple[str, ...]:
    name, parameter = named
    return f"`{name}`", parameter.schema.get("title"), parameter.description
