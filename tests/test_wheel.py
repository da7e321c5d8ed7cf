"""The wheel, as built. `python -m benchmarks.installs` installs and runs it."""

import subprocess
import sys
from pathlib import Path
from zipfile import ZipFile

ROOT = Path(__file__).parents[1]
PACKAGES = ("dpa_core", "tasks/dpa_tasks", "dags/dpa_dags")


def test_the_wheel_holds_every_file_of_the_three_packages_and_nothing_else(tmp_path):
    subprocess.run([sys.executable, "-m", "uv", "build", "-q", "--wheel", "-o", tmp_path, ROOT], check=True)
    (built,) = tmp_path.glob("*.whl")
    with ZipFile(built) as wheel:
        shipped = {name for name in wheel.namelist() if ".dist-info/" not in name}
    needed = {
        str(path.relative_to((ROOT / package).parent))
        for package in PACKAGES
        for path in (ROOT / package).rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }
    assert {"dpa_dags/.airflowignore", "dpa_tasks/server/static/embed.js"} <= needed
    assert shipped == needed
