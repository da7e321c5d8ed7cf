"""Runs a module with the pipeline's libraries already imported.

Airflow forks every task from its scheduler, so what is imported here is imported once, not by each task.
Only libraries are listed. Our own modules may compute as they load, and a thread pool of Polars or numba
that has started does not survive a fork.
"""

import importlib
import runpy
import sys

_LIBRARIES = (
    "great_expectations",
    "matplotlib.figure",
    "mlflow.pyfunc",
    "mlflow.store.model_registry.sqlalchemy_store",
    "mlflow.store.tracking.sqlalchemy_store",
    "numba",
    "polars",
    "pyarrow.parquet",
    "sklearn.metrics",
)

if __name__ == "__main__":
    for _library in _LIBRARIES:
        importlib.import_module(_library)
    del sys.argv[0]
    runpy.run_module(sys.argv[0], run_name="__main__")
