"""Loads the DAG folder as Airflow does, and writes what it found as JSON to the file named.

It runs in a process of its own because importing Airflow takes over logging.
"""

import json
import sys
from importlib.resources import files
from pathlib import Path

import pendulum
from airflow.dag_processing.dagbag import DagBag
from airflow.serialization.serialized_objects import DagSerialization


def describe_task(task):
    return {
        "owner": task.owner,
        "doc": task.doc_md,
        "retries": task.retries,
        "has_timeout": task.execution_timeout is not None,
        "notifies": task.has_on_failure_callback,
        "depends_on_past": task.depends_on_past,
        "upstream": sorted(task.upstream_task_ids),
        "assets": [asset.name for asset in task.outlets],
        "links": task.extra_links,
    }


def describe_dag(parsed):
    dag = DagSerialization.from_dict(DagSerialization.to_dict(parsed))  # what the scheduler and the UI see
    interval = dag.timetable.infer_manual_data_interval(run_after=pendulum.datetime(2017, 7, 3, 13, 20))
    return {
        "description": dag.description,
        "doc": dag.doc_md,
        "tags": sorted(dag.tags),
        "catchup": dag.catchup,
        "interval": [f"{moment:%m-%d %H:%M}" for moment in interval],
        "tasks": {task.task_id: describe_task(task) for task in dag.tasks},
    }


bag = DagBag(str(files("dpa_dags")))
found = {"errors": bag.import_errors, "modules": list(sys.modules)}
found["dags"] = {name: describe_dag(dag) for name, dag in bag.dags.items()}
Path(sys.argv[1]).write_text(json.dumps(found))
