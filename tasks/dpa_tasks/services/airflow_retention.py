"""Removing Airflow's old logs and rows."""

import os
import shutil
import subprocess
from collections.abc import Iterable
from pathlib import Path

from dpa_core import clock
from dpa_core.workspace import MODELS
from dpa_tasks.services.airflow_services import EMBEDDED_VARIABLE
from dpa_tasks.services.supervisor import python_module

DAG_IDS = tuple(f"dpa_{name}" for name in (*MODELS, "bids", "feeds", "health", "maintenance", "reports"))
"""In full, since a team may give its own DAGs the same prefix."""


def clean_airflow(logs: Path, days: int) -> str:
    """Returns a report. In a team's own Airflow, only the task logs of dpa's DAGs are ours to remove."""
    before = clock.now() - days * clock.DAY
    runs = _delete_idle((run for dag in DAG_IDS for run in logs.glob(f"dag_id={dag}/run_id=*")), before)
    report = f"Runs whose task logs were removed: {runs:,}."
    if not os.environ.get(EMBEDDED_VARIABLE):
        return f"{report} This Airflow's database is left to its operator's `airflow db clean`."
    _delete_idle(logs.glob("dag_processor/????-??-??"), before)
    _delete_rows(before)
    return f"{report} Airflow's rows from before {clock.iso(before)} were removed."


def _delete_idle(folders: Iterable[Path], before: int) -> int:
    """A folder goes by its newest file, as an old run may have been cleared and run again."""
    idle = [
        folder
        for folder in folders
        if all(path.stat().st_mtime * clock.SECOND < before for path in (folder, *folder.rglob("*")))
    ]
    for folder in idle:
        shutil.rmtree(folder)
    return len(idle)


def _delete_rows(before: int) -> None:
    # A task's variables name no database. Without them, the command follows the workspace's airflow.cfg.
    environment = {name: value for name, value in os.environ.items() if not name.endswith("SQL_ALCHEMY_CONN")}
    command = python_module(
        *("airflow", "db", "clean", "--clean-before-timestamp", clock.iso(before)),
        *("--skip-archive", "--error-on-cleanup-failure", "--yes"),
    )
    subprocess.run(command, env=environment, check=True)
