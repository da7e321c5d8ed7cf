"""Real servers for tests, on loopback. A test that needs a missing one is skipped, with the reason."""

import shutil
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest


def program(name):
    debian = Path("/usr/lib/postgresql").glob(f"*/bin/{name}")
    if not (found := shutil.which(name) or max(debian, default=None)):
        pytest.skip(f"{name} is not on the PATH (see CONTRIBUTING.md)")
    return str(found)


def extra(name, module):
    return pytest.importorskip(module, reason=f"the extra `{name}` is not installed (`make extras`)")


def free_ports(count):
    with ExitStack() as held:
        listeners = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [listener.getsockname()[1] for listener in listeners]


def free_port():
    return free_ports(1)[0]


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def running(command, log, ready, **options):
    """Gives the process once `ready()`, and ends it afterwards."""
    with (
        log.open("a") as output,
        subprocess.Popen(list(map(str, command)), stdout=output, stderr=output, **options) as process,
    ):
        try:
            deadline = time.monotonic() + 180
            while not ready():
                assert process.poll() is None, log.read_text()[-3000:]
                assert time.monotonic() < deadline, log.read_text()[-3000:]
                time.sleep(0.05)
            yield process
        finally:
            process.terminate()
            try:
                process.wait(5)
            except subprocess.TimeoutExpired:
                process.kill()
