"""The ad server's routes, and how its errors reach callers."""

import gc
import logging
import multiprocessing
import os
import signal
import sqlite3
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from importlib.metadata import version

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi_offline import FastAPIOffline
from pydantic import ValidationError

from dpa_core.errors import DpaError, Unavailable
from dpa_core.workspace import Workspace
from dpa_tasks.demo.shops import is_demo
from dpa_tasks.server.gate import Gate
from dpa_tasks.server.routes import ads, demo_shop, events, exchange, explaining, health, pages, tracking
from dpa_tasks.server.runtime import Runtime

log = logging.getLogger(__name__)

_FOLLOW_SECONDS = 0.5
_FLUSH_SECONDS = 1
_MISTAKES_SHOWN, _MISTAKES_READ = 5, 1000


def create_app(runtime: Runtime) -> FastAPI:
    @asynccontextmanager
    async def following(_: FastAPI) -> AsyncIterator[None]:
        runtime.jobs.repeat("Following catalogs and campaigns", runtime.follow_inventory, _FOLLOW_SECONDS)
        runtime.jobs.repeat("Following the champions", runtime.follow_champions, _FOLLOW_SECONDS)
        runtime.jobs.repeat("Logging requests", runtime.requests.flush, _FLUSH_SECONDS)
        runtime.jobs.repeat("Watching dpa serve", _stop_if_orphaned, _FOLLOW_SECONDS)
        if runtime.redis:
            runtime.jobs.repeat("Reaching Redis", runtime.redis.probe, _FOLLOW_SECONDS)
        yield
        runtime.jobs.stop()
        with suppress(Unavailable):
            runtime.requests.flush()

    app = FastAPIOffline(
        title="dpa ad server",
        version=version("dpa-platform"),
        lifespan=following,
        redoc_url=None,
        swagger_ui_parameters={"validatorUrl": None},
    )
    app.state.runtime = runtime
    app.include_router(health.liveness)
    for routes in (ads, exchange, tracking, events, explaining, health, pages):  # the busiest first
        app.include_router(routes.router)
    app.include_router(ads.previewing)
    if is_demo(runtime.workspace):
        app.include_router(demo_shop.router)
    app.add_middleware(Gate, max_body_bytes=runtime.settings.max_body_bytes)
    app.add_exception_handler(RequestValidationError, _mistaken)
    app.add_exception_handler(ValidationError, _mistaken)
    app.add_exception_handler(DpaError, _refused)
    app.add_exception_handler(Unavailable, _unavailable)
    app.add_exception_handler(sqlite3.OperationalError, _unrecorded)
    return app


def worker_app() -> FastAPI:
    """What each of uvicorn's workers calls."""
    logging.basicConfig(format="%(message)s")
    app = create_app(Runtime(Workspace.open()))
    gc.set_threshold(20_000)
    gc.freeze()  # or a full collection would walk every imported module in the middle of a request
    return app


def _stop_if_orphaned() -> None:
    if (parent := multiprocessing.parent_process()) and not parent.is_alive():
        os.kill(os.getpid(), signal.SIGTERM)


async def _mistaken(request: Request, error: Exception) -> JSONResponse:
    """Says where each mistake is, and does not repeat the input. OpenRTB prescribes 400."""
    assert isinstance(error, RequestValidationError | ValidationError)
    status = 400 if request.scope["path"] == exchange.PATH else 422
    if isinstance(error, ValidationError) and error.error_count() > _MISTAKES_READ:
        return JSONResponse(
            {"detail": [{"loc": [], "msg": "Too many mistakes to list", "type": "many"}]}, status
        )
    mistakes = [
        {
            "loc": [str(part).encode(errors="replace").decode()[:100] for part in each["loc"]],
            "msg": each["msg"],
            "type": each["type"],
        }
        for each in error.errors()[:_MISTAKES_SHOWN]
    ]
    return JSONResponse({"detail": mistakes}, status)


async def _refused(_: Request, error: Exception) -> JSONResponse:
    return JSONResponse({"detail": str(error).encode(errors="replace").decode()}, 400)


async def _unavailable(_: Request, error: Exception) -> JSONResponse:
    log.warning("%s", error)  # and not to the caller, as it names hosts
    return JSONResponse({"detail": "A store did not answer. Try again."}, 503, {"Retry-After": "1"})


async def _unrecorded(_: Request, error: Exception) -> JSONResponse:
    log.warning("The database in serving/ cannot be used: %s", error)
    return JSONResponse({"detail": "Nothing was recorded. Send it again."}, 503, {"Retry-After": "1"})
