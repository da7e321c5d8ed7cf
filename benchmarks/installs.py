"""Installs dpa outside the checkout as a user would, with no constraints and no extras, and runs the demo.

Both sources hold what is committed: the wheel is built from a clone.
"""

import json
import os
import re
import subprocess
import sys
import time
from enum import StrEnum
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import httpx
import typer

from tests.end_to_end.stack import Dpa

REPOSITORY = Path(__file__).parents[1]
_UV = (sys.executable, "-m", "uv", "--quiet")


class Source(StrEnum):
    WHEEL = "wheel"
    GIT = "git"


class Installer(StrEnum):
    UV = "uv"
    PIP = "pip"


def main(
    source: Annotated[list[Source] | None, typer.Option(help="Default: both.")] = None,
    installer: Annotated[list[Installer] | None, typer.Option(help="Default: both.")] = None,
    up: Annotated[bool, typer.Option(help="Also run `dpa up`, in the first environment.")] = True,
) -> None:
    cases = [(each, by) for each in source or Source for by in installer or Installer]
    for number, (each, by) in enumerate(cases):
        with TemporaryDirectory() as scratch:
            folder, began = Path(scratch), time.monotonic()
            dpa = _install(folder, _requirement(folder, each), by)
            installed = time.monotonic()
            _demo(dpa, folder)
            print(
                f"{each} by {by}: installed in {installed - began:.0f} s, and `dpa demo --no-up` gave every "
                f"model a champion in {time.monotonic() - installed:.0f} s",
                flush=True,
            )
            if up and not number:
                _up(dpa, folder)
                print(
                    f"{each} by {by}: under `dpa up`, dpa_click is green and every page answers", flush=True
                )


def _requirement(folder: Path, source: Source) -> str:
    if source == Source.GIT:
        return f"git+{REPOSITORY.as_uri()}"
    _run(folder, "git", "clone", "--quiet", REPOSITORY, "clone")
    _run(folder, *_UV, "build", "--out-dir", "dist", "clone")  # by way of the source archive
    return str(next(folder.glob("dist/*.whl")))


def _install(folder: Path, requirement: str, installer: Installer) -> Path:
    python = folder / "venv/bin/python"
    _run(folder, sys.executable, "-m", "venv", "venv")
    if installer == Installer.UV:
        _run(folder, *_UV, "pip", "install", "--python", python, requirement)
    else:
        _run(folder, python, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", requirement)
    return python.with_name("dpa")


def _demo(dpa: Path, folder: Path) -> None:
    _run(folder, dpa, "demo", "--no-up", "--home", "workspace")
    models = json.loads(_run(folder, dpa, "status", "--json", "--home", "workspace"))["models"]
    assert [bool(model["champion"]) for model in models.values()] == [True] * 5, models


def _up(dpa: Path, folder: Path) -> None:
    up = Dpa("up", folder / "workspace", program=dpa)
    try:
        up.wait_for(lambda: "Ready" in up.output)
        assert up.finished_run("click").state == "success"
        assert up.champion("click")
        up.page("dpa/health").raise_for_status()
        for path in ("health", "embed.js", "docs"):
            httpx.get(f"{up.ads_url}/{path}", timeout=60).raise_for_status()
    finally:
        up.process.terminate()
        up.process.wait()


def _run(folder: Path, *command: object) -> str:
    """Without the variables that could lead to the checkout, or to another workspace's stores."""
    variables = {
        name: value for name, value in os.environ.items() if not re.match("DPA_|MLFLOW_|PYTHON", name)
    }
    return subprocess.check_output(list(map(str, command)), cwd=folder, env=variables, text=True)


if __name__ == "__main__":
    typer.run(main)
