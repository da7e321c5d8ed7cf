"""Work on a workspace, killed with SIGKILL before each of its lasting changes in turn."""

import os
import shutil
import signal
import stat
import subprocess
import sys
from itertools import count
from pathlib import Path

import numpy as np
import sqlalchemy as sa

from dpa_core.hashing import mix
from dpa_core.store import id_index
from dpa_core.store.compaction import compact
from dpa_core.workspace import Workspace
from dpa_tasks.forgetting import forget_users
from dpa_tasks.inbox import load_inbox

WORK = {
    "inbox": load_inbox,
    "compact": lambda workspace: compact(workspace.events),
    "forget": lambda workspace: forget_users(workspace, sys.argv[4:]),
}


def killed_copies(workspace, folder, work, *arguments):
    """A copy of the workspace for each point at which the work was killed, with the point's name."""
    command = [sys.executable, __file__, workspace.home, folder, work, *arguments]
    environment = {**os.environ, "TMPDIR": str(folder)}
    subprocess.run(command, check=True, env=environment, timeout=600)
    points = sorted(folder.glob("*.killed"))
    return [(point.read_text(), Workspace.open(point.with_suffix(""))) for point in points]


def _work_until(point, home, work):
    passed = count()

    def reach(name):
        if next(passed) == point:
            home.with_suffix(".killed").write_text(name)
            os.kill(os.getpid(), signal.SIGKILL)

    def on_audit(event, arguments):
        path = str(arguments[0]) if event in ("os.rename", "os.remove") else ""
        if path.startswith(f"{home}/") and not path.endswith(".lock"):
            reach(event)

    def fsync(descriptor):
        if stat.S_ISREG(os.fstat(descriptor).st_mode):
            reach("fsync")

    def on_commit(connection):
        if connection.connection.dbapi_connection.total_changes:
            reach("commit")

    os.fsync = fsync
    sys.addaudithook(on_audit)
    sa.event.listen(sa.Engine, "commit", on_commit)
    id_index.MAX_UNINDEXED_FILES = 1
    WORK[work](Workspace.open(home))


def _main(source, folder, work):
    """Forks, because starting Python for every point would take most of the time."""
    mix(np.zeros(1, np.uint64))  # starts numba once, and no thread
    for point in count():
        home = Path(shutil.copytree(source, Path(folder, f"{point:03}")))
        if not (child := os.fork()):
            _work_until(point, home, work)
            os._exit(0)
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        if code != -signal.SIGKILL:
            sys.exit(code)


if __name__ == "__main__":
    _main(*sys.argv[1:4])
