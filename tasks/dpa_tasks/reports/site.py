"""Stored reports beside the models' health, as a web app for Airflow to mount. It computes no report."""

from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from http import HTTPStatus
from pathlib import Path, PurePath

from fastapi import Depends, FastAPI, HTTPException, Request, Response
from fastapi.responses import HTMLResponse

from dpa_core import clock
from dpa_core.errors import DpaError
from dpa_core.reporting.archive import Archive
from dpa_core.workspace import Workspace, find_home
from dpa_tasks.reports.templates import render
from dpa_tasks.status import ModelStatus, read_status

_HEALTH_FRESH_FOR = clock.MINUTE
_TYPES = {".html": "text/html", ".json": "application/json", ".csv": "text/csv"}
_PRIVATE = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}


def create_site(check_access: Callable[..., object]) -> FastAPI:
    """Every route depends on `check_access`. Links are relative, so it works under any prefix."""
    site = FastAPI(dependencies=[Depends(check_access)], openapi_url=None)

    @site.get("/")
    def index(report: str | None = None) -> Response:
        reports = Archive(Workspace.open()).list()
        shown = next((each for each in reports if report in (None, each.key)), None)
        return _page("site", reports=reports, shown=shown, asked=report, when=_when)

    @site.get("/health")
    def health() -> Response:
        return _page("health", models=_health(find_home(), clock.now() // _HEALTH_FRESH_FOR))

    @site.get("/reports/{key}/{file}")
    def report_file(key: str, file: str) -> Response:
        archive = Archive(Workspace.open())
        if (filed := archive.find(key)) and file in filed.files:
            with suppress(FileNotFoundError):
                content = archive.read(filed, file)
                return Response(content, media_type=_TYPES[PurePath(file).suffix], headers=_PRIVATE)
        raise HTTPException(HTTPStatus.NOT_FOUND, "There is no such report. It may have expired.")

    @site.exception_handler(DpaError)
    def refuse(_: Request, error: DpaError) -> Response:
        return HTMLResponse(render("refusal", error=error), HTTPStatus.SERVICE_UNAVAILABLE, _PRIVATE)

    return site


@lru_cache(maxsize=1)
def _health(home: Path, _period: int) -> dict[str, ModelStatus]:
    """Kept for a while, since it reads a month of clicks."""
    return read_status(Workspace.open(home))


def _page(view: str, **values: object) -> Response:
    return HTMLResponse(render(view, **values), headers=_PRIVATE)


def _when(time: int) -> str:
    return f"{clock.to_datetime(time):%Y-%m-%d %H:%M} UTC"
