import multiprocessing
import os
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor

import pytest

from dpa_core.clock import HOUR
from dpa_tasks import pipeline
from dpa_tasks.validation.aside import validator_aside
from tests.scenario import at, load

COMMAND = """
import os, signal, sys
from dpa_tasks.validation import aside
aside._load = os.getpid
with aside.validator_aside() as validator:
    print(validator.submit(os.getppid).result() == os.getpid(), flush=True)
    if sys.argv[1] == "killed":
        os.kill(os.getpid(), signal.SIGKILL)
"""


@pytest.mark.parametrize("ending", ["done", "killed"])
def test_the_second_process_ends_with_the_first(ending):
    """It holds the pipes too, so they would stay open if it lived on."""
    done = subprocess.run([sys.executable, "-c", COMMAND, ending], capture_output=True, timeout=120)
    assert (done.stdout, done.stderr) == (b"True\n", b"")


def test_a_process_that_has_polars_does_not_fork(workspace):
    with validator_aside() as validator:
        assert validator is None


def test_windows_are_still_judged_if_the_second_process_dies(workspace, caplog):
    load(workspace, "impressions", timestamp=0, clicked=1)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), os._exit, (1,)) as dying:
        run_id = pipeline.validate(workspace, "click", at(HOUR), validator=dying)
    assert workspace.files.path(workspace.runs.get(run_id).validation.data_docs).is_file()
    assert "was killed" in caplog.text
