"""Starts servers, watches them, and stops them all together."""

import os
import shutil
import subprocess
import sys
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from dpa_core.errors import DpaError
from dpa_tasks.services import tether

_POLL_SECONDS = 0.2
_TAIL_LINES = 15
_LOG_BYTES = 20 * 2**20


@dataclass(frozen=True)
class Service:
    name: str
    """For messages, and the name of its log."""
    command: Sequence[str]
    environment: Mapping[str, str]
    is_ready: Callable[[], bool] = lambda: True


def python_module(module: str, *arguments: str) -> list[str]:
    """A command that needs nothing on PATH. `-P` keeps the workspace's folders from shadowing packages."""
    return [sys.executable, "-P", "-m", module, *arguments]


class Supervisor:
    """Every method that waits raises DpaError as soon as a service has died. Leaving the block stops all."""

    def __init__(self, home: Path, patience_seconds: float = 300) -> None:
        self.logs = home / "logs"
        self._home = home
        self._patience_seconds = patience_seconds
        self._running: list[tuple[Service, subprocess.Popen[bytes]]] = []

    def __enter__(self) -> Self:
        self.logs.mkdir(exist_ok=True)
        return self

    def __exit__(self, *_exception: object) -> None:
        for _, process in self._running:
            _release(process)
        for _, process in self._running:
            process.wait()

    def start(self, service: Service) -> None:
        log = self._log(service)
        if log.exists():
            log.replace(_previous(log))
        with log.open("ab") as output:
            process = subprocess.Popen(
                python_module(tether.__name__, *service.command),
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=subprocess.STDOUT,
                cwd=self._home,
                env=service.environment,
                start_new_session=True,
            )
        self._running.append((service, process))

    def complete(self, job: Service) -> None:
        """Runs a command that is meant to end."""
        self.start(job)
        _, process = self._running[-1]
        if process.wait() != 0:
            raise self._failure(job, f"failed with exit code {process.returncode}")
        self._running.pop()
        _release(process)

    def wait_until_ready(self) -> None:
        deadline = time.monotonic() + self._patience_seconds
        for service, _ in self._running:
            while not service.is_ready():
                self.watch(_POLL_SECONDS)
                if time.monotonic() > deadline:
                    raise self._failure(service, f"was not ready after {self._patience_seconds:g} seconds")

    def watch(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
            for service, process in self._running:
                _rotate(self._log(service))
                if process.poll() is not None:
                    tether.end_session(process.pid)  # in case it was the tether that was killed
                    raise self._failure(service, f"stopped with exit code {process.returncode}")

    def _log(self, service: Service) -> Path:
        return self.logs / f"{service.name}.log"

    def _failure(self, service: Service, what: str) -> DpaError:
        log = self._log(service)
        with log.open(errors="replace") as lines:
            tail = "".join(f"  {line}" for line in deque(lines, _TAIL_LINES)).rstrip()
        return DpaError(f"{service.name} {what}, so everything was stopped. The end of {log}:\n{tail}")


def _previous(log: Path) -> Path:
    return log.with_suffix(".previous.log")


def _rotate(log: Path) -> None:
    """The server keeps its log open, so a full one is copied and then emptied in place."""
    with suppress(OSError):  # a full disk, or a log that someone deleted, must not stop the servers
        if log.stat().st_size > _LOG_BYTES:
            try:
                shutil.copyfile(log, _previous(log))
            finally:
                os.truncate(log, 0)


def _release(process: subprocess.Popen[bytes]) -> None:
    assert process.stdin
    process.stdin.close()
