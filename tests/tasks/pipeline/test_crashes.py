"""Real kills and real write failures. After each, the next run must end where an undisturbed one does."""

import multiprocessing
import shutil
import signal
from itertools import count

import numpy as np
import pytest

from dpa_core.clock import DAY
from tests.scenario import WINDOW, at, steady
from tests.tasks.pipeline import crashing

PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload(
    [crashing.__name__, "dpa_tasks.validation.data_docs", "dpa_tasks.registry.run_log"]
)
UNTIL = at(2 * DAY)


def child(function, *arguments):
    process = PROCESSES.Process(target=function, args=arguments)
    process.start()
    process.join()
    return process.exitcode


@pytest.fixture
def recovers(tracked, tmp_path):
    """Lets a function disturb a run that follows a first champion. Returns its exit code."""
    home, saved, results = tracked.home, tmp_path / "saved", PROCESSES.SimpleQueue()
    steady(tracked, [0, 1, 96], page_section=np.arange(6000))
    assert child(crashing.run, home, at(WINDOW)) == 0
    shutil.copytree(home, saved)
    assert child(crashing.finish, home, UNTIL, results) == 0
    undisturbed = results.get()

    def disturb(function, *arguments):
        shutil.rmtree(home)
        shutil.copytree(saved, home)
        code = child(function, home, UNTIL, *arguments)
        assert child(crashing.finish, home, UNTIL, results) == 0
        assert results.get() == undisturbed, arguments
        return code

    return disturb


@pytest.mark.parametrize(("database", "stride"), [("dpa.db", 1), ("mlflow.db", 4)])
def test_a_kill_at_each_step_loses_and_doubles_nothing(recovers, database, stride):
    for kills, write in enumerate(count(1, stride)):
        if (code := recovers(crashing.run_and_die, database, write)) != -signal.SIGKILL:
            assert (code, kills > 4) == (0, True)
            break


def test_a_full_disk_loses_nothing(recovers):
    assert [recovers(crashing.run_on_a_full_disk, size) for size in (40_000, 200_000)] == [1, 1]
