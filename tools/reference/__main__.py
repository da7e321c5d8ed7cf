"""Writes docs/reference/ from the code: `make reference`, or `python -m tools.reference FOLDER`."""

import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

_NOTICE = "<!-- Written by `make reference`. Change the code's help texts and docstrings, not this page. -->"


def main(folder: Path) -> None:
    from tools.reference import commands, dags, routes, settings

    for name, page in {"commands": commands, "settings": settings, "routes": routes, "dags": dags}.items():
        text = "\n\n".join([_NOTICE, *filter(None, page.paragraphs())])
        (folder / f"{name}.md").write_text(text + "\n", encoding="utf-8")


with TemporaryDirectory() as scratch:
    os.environ["AIRFLOW_HOME"] = scratch  # importing Airflow writes there
    os.environ["AIRFLOW__LOGGING__LOGGING_LEVEL"] = "ERROR"
    main(Path(sys.argv[1]))
