"""A second process for validation, in a command that starts with nothing loaded.

Great Expectations takes as long to load as everything else together, and Python loads one thing at a time.
"""

import multiprocessing
import sys
from collections.abc import Iterator
from concurrent.futures import Executor, ProcessPoolExecutor
from contextlib import contextmanager
from importlib import import_module

from dpa_tasks.services.children import follow_parent


@contextmanager
def validator_aside() -> Iterator[Executor | None]:
    """None once Polars is loaded: its threads would not survive the fork, and little would be gained."""
    if "polars" in sys.modules:
        yield None
        return
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork"), follow_parent) as process:
        process.submit(_load)
        try:
            yield process
        finally:
            for child in multiprocessing.active_children():
                child.terminate()  # it may still be loading, for a run that had nothing to validate


def _load() -> None:
    import_module("dpa_tasks.validation.data_docs")
