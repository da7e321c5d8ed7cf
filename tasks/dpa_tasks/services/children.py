"""For the processes of a pool, which would otherwise outlive a parent that is killed."""

import multiprocessing
import os
import signal
from threading import Thread


def follow_parent() -> None:
    """The parent answers Ctrl-C, and if it is killed this process ends too."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)
