"""Runs a command and sees that nothing it started outlives it, or outlives `dpa up`.

The tether leads a session of its own and watches its standard input, a pipe from `dpa up`. The pipe
closes when `dpa up` wants it to stop, and also when `dpa up` is killed.
"""

import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress

import psutil

_GRACE_SECONDS = 5


def end_session(leader: int) -> None:
    """Ends the other processes of the session, by force after a grace period.

    A process group would miss Airflow's tasks, which each make their own, and a walk down from the
    parent would miss orphans.
    """
    deadline = time.monotonic() + _GRACE_SECONDS
    asked: set[int] = set()
    while members := _members(leader):
        overdue = time.monotonic() > deadline
        for pid in members if overdue else members - asked:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL if overdue else signal.SIGTERM)
        asked |= members
        time.sleep(0.1)


def _members(leader: int) -> set[int]:
    members = set()
    for pid in set(psutil.pids()) - {0, leader}:
        with suppress(OSError, psutil.Error):
            if os.getsid(pid) == leader and psutil.Process(pid).status() != psutil.STATUS_ZOMBIE:
                members.add(pid)
    return members


def _end_when_released() -> None:
    os.read(sys.stdin.fileno(), 1)
    end_session(os.getpid())


if __name__ == "__main__":
    _command = subprocess.Popen(sys.argv[1:], stdin=subprocess.DEVNULL)
    threading.Thread(target=_end_when_released, daemon=True).start()
    _status = _command.wait()
    end_session(os.getpid())
    sys.exit(_status if _status >= 0 else 128 - _status)  # a shell's code for death by a signal
