"""What all of dpa's DAGs share."""

import os
from datetime import timedelta
from inspect import cleandoc
from pkgutil import resolve_name
from typing import Any

from airflow.sdk import DAG

NOTIFIER_VARIABLE = "DPA_NOTIFIER"
"""Names an Airflow notifier, a function of the context, or a list of them, as `module:name`."""

LONG_TIMEOUT = timedelta(hours=6)  # a first run may have months of history to learn


def dpa_dag(name: str, *, details: str, **options: Any) -> DAG:
    notifier = os.environ.get(NOTIFIER_VARIABLE)
    return DAG(
        f"dpa_{name}",
        doc_md=cleandoc(details),
        catchup=False,  # one run catches up on everything. There is no start date, so any backfill is valid.
        max_active_runs=1,  # a backfill's runs are counted apart
        default_args={
            "owner": "dpa",
            "retries": 2,
            "retry_delay": timedelta(minutes=1),
            "execution_timeout": timedelta(hours=1),
            "on_failure_callback": resolve_name(notifier) if notifier else None,
        },
        tags={"dpa", name},
        auto_register=False,
        **options,
    )
