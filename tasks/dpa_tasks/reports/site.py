"""The Ad reports page: stored reports beside the models' health. It computes no report."""

from contextlib import suppress
from functools import lru_cache
from http import HTTPStatus
from pathlib import Path, PurePath

from dpa_core import clock
from dpa_core.reporting.archive import Archive
from dpa_core.workspace import Workspace, find_home
from dpa_tasks.reports.templates import render
from dpa_tasks.status import ModelStatus, read_status

_HEALTH_FRESH_FOR = clock.MINUTE
_TYPES = {".html": "text/html", ".json": "application/json", ".csv": "text/csv"}

Answer = tuple[bytes, int, str]
"""The content, its HTTP status and its media type."""


def answer(path: str, report: str | None = None) -> Answer:
    """Links are relative, so it works under any prefix."""
    match path.split("/"):
        case [""]:
            reports = Archive(Workspace.open()).list()
            shown = next((each for each in reports if report in (None, each.key)), None)
            return _page("site", reports=reports, shown=shown, asked=report, when=_when)
        case ["health"]:
            return _page("health", models=_health(find_home(), clock.now() // _HEALTH_FRESH_FOR))
        case ["reports", key, file]:
            archive = Archive(Workspace.open())
            if (filed := archive.find(key)) and file in filed.files:
                with suppress(FileNotFoundError):
                    return archive.read(filed, file), HTTPStatus.OK, _TYPES[PurePath(file).suffix]
    return b"There is no such report. It may have expired.", HTTPStatus.NOT_FOUND, "text/plain"


@lru_cache(maxsize=1)
def _health(home: Path, _period: int) -> dict[str, ModelStatus]:
    """Kept for a while, since it reads a month of clicks."""
    return read_status(Workspace.open(home))


def _page(view: str, **values: object) -> Answer:
    return render(view, **values).encode(), HTTPStatus.OK, "text/html"


def _when(time: int) -> str:
    return f"{clock.to_datetime(time):%Y-%m-%d %H:%M} UTC"
