"""Runs a module with the pipeline already imported.

Airflow forks every task from its scheduler, so what is imported here is imported once, not by each task.
A thread pool that has started does not survive a fork: none of these may compute with Polars as it loads.
"""

import importlib
import runpy
import sys

_MODULES = (
    "dpa_tasks.feeds.scheduled",
    "dpa_tasks.inbox",
    "dpa_tasks.pipeline",
    "dpa_tasks.registry.fit_log",
    "dpa_tasks.registry.models",
    "dpa_tasks.registry.run_log",
    "dpa_tasks.validation.catalogs",
    "dpa_tasks.validation.data_docs",
    "mlflow.store.model_registry.sqlalchemy_store",
    "mlflow.store.tracking.sqlalchemy_store",
)

if __name__ == "__main__":
    for _module in _MODULES:
        importlib.import_module(_module)
    del sys.argv[0]
    runpy.run_module(sys.argv[0], run_name="__main__")
