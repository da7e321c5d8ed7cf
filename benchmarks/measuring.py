"""Timing a command, and a scratch workspace to run it in."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from dpa_core.workspace import Workspace
from dpa_tasks.registry.tracking import initialise_store


@dataclass(frozen=True)
class Cost:
    seconds: float
    gibibytes: float
    """Peak resident memory."""


def measure(*command: object) -> Cost:
    # A child starts with its parent's peak memory on record, so a small interpreter stands between them.
    script = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, stdout=sys.stderr);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    start = time.perf_counter()
    peak = subprocess.check_output([sys.executable, "-c", script, *map(str, command)])
    return Cost(time.perf_counter() - start, int(peak) / (2**30 if sys.platform == "darwin" else 2**20))


def dpa_command(workspace: Workspace, *arguments: object) -> list[str]:
    return [str(Path(sys.executable).with_name("dpa")), *map(str, arguments), "--home", str(workspace.home)]


def dpa(workspace: Workspace, *arguments: object) -> Cost:
    return measure(*dpa_command(workspace, *arguments))


@contextmanager
def scratch_workspace(settings: str = "") -> Iterator[Workspace]:
    """With its MLflow store made, as that happens once in a workspace's life."""
    os.environ.pop("MLFLOW_TRACKING_URI", None)
    with TemporaryDirectory() as home:
        Path(home, "dpa.toml").write_text(settings)
        workspace = Workspace.open(Path(home))
        initialise_store(workspace)
        yield workspace
