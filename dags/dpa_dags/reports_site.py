"""The web app that Airflow mounts for Ad reports. Child processes make its pages.

The API server is not ours: dpa's credentials must not replace its own, MLflow would configure its logging,
and the imports would stall every task's heartbeat.
"""

import multiprocessing
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Executor, ProcessPoolExecutor
from functools import lru_cache
from http import HTTPStatus

from fastapi import Depends, FastAPI, Response

from dpa_core.errors import DpaError
from dpa_dags.environment import Variables, set_variables

_PRIVATE = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
_PROCESSES = 2  # so that a slow MLflow, which only the health needs, does not hold up the report


def create_site(check_access: Callable[..., object], read_variables: Callable[[], Variables]) -> FastAPI:
    site = FastAPI(dependencies=[Depends(check_access)], openapi_url=None)

    @site.get("/{path:path}")
    def page(path: str, report: str | None = None) -> Response:
        try:
            processes = _processes(tuple(read_variables().items()))
            content, status, media_type = processes.submit(_answer, path, report).result()
        except BrokenExecutor:
            _processes.cache_clear()
            return _refusal("The process that makes this page has stopped. Reload to start another.")
        except DpaError as error:
            return _refusal(f"dpa cannot read its workspace from Airflow's API server. {error}")
        return Response(content, status, _PRIVATE, media_type)

    return site


def _refusal(reason: str) -> Response:
    return Response(reason, HTTPStatus.SERVICE_UNAVAILABLE, _PRIVATE, "text/plain")


@lru_cache(maxsize=1)
def _processes(variables: tuple[tuple[str, str | None], ...]) -> Executor:
    """When a connection changes, new ones start, and the old ones end with their executor."""
    return ProcessPoolExecutor(_PROCESSES, multiprocessing.get_context("spawn"), _prepare, (dict(variables),))


def _prepare(variables: Variables) -> None:
    from dpa_tasks.services.children import follow_parent

    set_variables(variables)
    follow_parent()


def _answer(path: str, report: str | None) -> tuple[bytes, int, str]:
    from dpa_tasks.reports.site import answer

    return answer(path, report)
