import subprocess
import sys

import pytest

from dpa_tasks.validation.aside import validator_aside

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
