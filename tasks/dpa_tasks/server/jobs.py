"""Background jobs that outlive their own failures."""

import logging
import threading
from collections.abc import Callable
from contextlib import suppress
from math import inf
from pathlib import Path

from dpa_core.errors import DpaError
from dpa_core.serving.state.folder import Folder

log = logging.getLogger(__name__)


class Jobs:
    """A failing job leaves a marker, so that any worker's `/health` can name it."""

    def __init__(self, home: Path) -> None:
        self._markers = Folder(home).path / "failing"
        self._markers.mkdir(exist_ok=True)
        self._stop = threading.Event()

    def repeat(
        self, name: str, job: Callable[[], object], seconds: float, retry: float = inf
    ) -> threading.Event:
        """Runs it now, and that long after each end, or `retry` after a failure if that is sooner.

        The event is set once it has had a try.
        """
        tried = threading.Event()

        def run() -> None:
            trouble: str | None = ""
            while not self._stop.is_set():
                trouble = self._try(name, job, trouble)
                tried.set()
                self._stop.wait(min(seconds, retry) if trouble else seconds)

        threading.Thread(target=run, name=name, daemon=True).start()
        return tried

    def failing(self) -> list[str]:
        return sorted(marker.name for marker in self._markers.glob("*"))

    def forget_failures(self) -> None:
        """Those of an earlier server, whose jobs may not be this one's."""
        for name in self.failing():
            (self._markers / name).unlink(missing_ok=True)

    def stop(self) -> None:
        self._stop.set()

    def _try(self, name: str, job: Callable[[], object], before: str | None) -> str | None:
        """A failure is logged once, however long it lasts."""
        try:
            job()
        except Exception as error:
            if repr(error) != before:
                log.warning("%s failed: %s", name, error, exc_info=not isinstance(error, DpaError | OSError))
                with suppress(OSError):
                    (self._markers / name).touch()
            return repr(error)
        if before is not None:
            with suppress(OSError):
                (self._markers / name).unlink()
                log.info("%s works again.", name)
        return None
