"""A second process for validation, in a command that starts with nothing loaded.

Great Expectations takes as long to load as everything else together, and Python loads one thing at a time.
"""

import multiprocessing
import os
import signal
import sys
from collections.abc import Iterator
from concurrent.futures import Executor, ProcessPoolExecutor
from contextlib import contextmanager
from importlib import import_module
from threading import Thread


@contextmanager
def validator_aside() -> Iterator[Executor | None]:
    """None once Polars is loaded: its threads would not survive the fork, and little would be gained."""
    if "polars" in sys.modules:
        yield None
        return
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork"), _follow_parent) as process:
        process.submit(_load)
        try:
            yield process
        finally:
            for child in multiprocessing.active_children():
                child.terminate()  # it may still be loading, for a run that had nothing to validate


def _load() -> None:
    import_module("dpa_tasks.validation.data_docs")


def _follow_parent() -> None:
    """The parent answers Ctrl-C, and if it is killed this process ends too."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)
