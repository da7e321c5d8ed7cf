import math
import os
import subprocess
import sys
import time

import psutil
import pytest

from dpa_core.errors import DpaError
from dpa_tasks.services.supervisor import Service, Supervisor

# A server that leaves behind an orphan in a process group of its own, as Airflow's tasks can be.
FAMILY = """
import os, pathlib, signal, sys, time
if os.fork() == 0:
    if os.fork() == 0:
        os.setpgid(0, 0)
        if "stubborn" in sys.argv:
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
        pathlib.Path("pid").write_text(str(os.getpid()))
        os.rename("pid", "orphan")
        time.sleep(120)
    os._exit(0)
time.sleep(120)
"""


def script(name, source, *arguments, **options):
    return Service(name, [sys.executable, "-c", source, *arguments], os.environ, **options)


def start_family(supervisor, home, *arguments):
    supervisor.start(script("family", FAMILY, *arguments, is_ready=(home / "orphan").exists))
    supervisor.wait_until_ready()
    return psutil.Process(int((home / "orphan").read_text()))


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.parametrize("temper", ["meek", "stubborn"])
def test_leaving_the_block_ends_orphans_too(tmp_path, temper):
    with Supervisor(tmp_path) as supervisor:
        orphan = start_family(supervisor, tmp_path, temper)
        assert is_alive(orphan)
    assert not is_alive(orphan)


def test_a_dead_service_is_named_with_the_end_of_its_log_and_the_rest_stop(tmp_path):
    with pytest.raises(DpaError) as refusal, Supervisor(tmp_path) as supervisor:
        orphan = start_family(supervisor, tmp_path)
        supervisor.start(script("fragile", "print('first' + '\\n' * 100 + 'out of disk'); exit(3)"))
        supervisor.watch(math.inf)
    message = str(refusal.value)
    assert message.startswith("fragile stopped with exit code 3")
    assert "out of disk" in message and "first" not in message.splitlines()[1]
    assert not is_alive(orphan)


def test_a_failed_job_is_named(tmp_path):
    with pytest.raises(DpaError, match=r"(?s)migration failed.*locked"), Supervisor(tmp_path) as supervisor:
        supervisor.complete(script("migration", "exit('locked')"))


def test_a_service_that_never_answers_is_named(tmp_path):
    with pytest.raises(DpaError, match="mute was not ready"), Supervisor(tmp_path, 0.1) as supervisor:
        supervisor.start(script("mute", "import time; time.sleep(120)", is_ready=lambda: False))
        supervisor.wait_until_ready()


def test_the_log_of_the_last_start_is_kept(tmp_path):
    for words in ("earlier", "later"):
        with Supervisor(tmp_path) as supervisor:
            supervisor.complete(script("job", f"print({words!r})"))
    assert (tmp_path / "logs/job.log").read_text() == "later\n"
    assert (tmp_path / "logs/job.previous.log").read_text() == "earlier\n"


def test_services_do_not_outlive_a_killed_supervisor(tmp_path):
    program = f"""
import os, pathlib, sys
from dpa_tasks.services.supervisor import Service, Supervisor
with Supervisor(pathlib.Path.cwd()) as supervisor:
    ready = pathlib.Path("orphan").exists
    supervisor.start(Service("family", [sys.executable, "-c", {FAMILY!r}], os.environ, ready))
    supervisor.wait_until_ready()
    print(flush=True)
    supervisor.watch(120)
"""
    with subprocess.Popen([sys.executable, "-c", program], cwd=tmp_path, stdout=subprocess.PIPE) as parent:
        parent.stdout.readline()
        family = psutil.Process(parent.pid).children(recursive=True)
        family.append(psutil.Process(int((tmp_path / "orphan").read_text())))
        parent.kill()
    deadline = time.monotonic() + 60
    while any(map(is_alive, family)) and time.monotonic() < deadline:
        time.sleep(0.1)
    assert not any(map(is_alive, family))


def test_a_full_log_is_set_aside_while_its_server_runs(tmp_path):
    chatty = """
import os, time
os.write(1, b"x" * 21 * 2**20)
while os.fstat(1).st_size:
    time.sleep(0.05)
os.write(1, b"after")
open("done", "w")
time.sleep(120)
"""
    with Supervisor(tmp_path, 60) as supervisor:
        supervisor.start(script("chatty", chatty, is_ready=(tmp_path / "done").exists))
        supervisor.wait_until_ready()
    assert (tmp_path / "logs/chatty.log").read_text() == "after"
    assert (tmp_path / "logs/chatty.previous.log").stat().st_size > 20 * 2**20
