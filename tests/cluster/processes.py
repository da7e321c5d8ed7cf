"""Does for the services what a Docker engine would, with plain processes."""

import os
import shutil
import signal
import subprocess
import time
from contextlib import suppress
from functools import cache
from pathlib import Path

import psutil

PATIENCE_SECONDS = 900


class Processes:
    def __init__(self, compose, logs):
        self.compose, self.logs = compose, logs
        self._started, self._healthy = {}, set()
        logs.mkdir()

    def up(self, names):
        """Starts each as soon as its `depends_on` allows."""
        waiting = list(names)

        def start_those_that_may():
            meets = cache(self._meets)  # one health check a round
            for name in list(waiting):
                needs = self.compose.services[name].get("depends_on", {})
                if all(meets(other, need["condition"]) for other, need in needs.items()):
                    self.start(name)
                    waiting.remove(name)
            return not waiting

        self.wait_for(start_those_that_may)

    def start(self, name):
        if not self.compose.folder(name).exists():
            self._create(name)
        with (self.logs / f"{name}.log").open("a") as log:
            options = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log, **self._inside(name)}
            self._started[name] = subprocess.Popen(self.compose.command(name), **options)

    def run(self, name, *command):
        return subprocess.run(command, capture_output=True, text=True, **self._inside(name))

    def is_healthy(self, name):
        return self.run(name, *self.compose.health_check(name)).returncode == 0

    def members(self, name):
        first = psutil.Process(self._started[name].pid)
        return [first, *first.children(recursive=True)]

    def running(self):
        return [name for name, process in self._started.items() if process.poll() is None]

    def kill(self, name):
        """All of its processes at once, as when a machine is lost."""
        for number in (signal.SIGSTOP, signal.SIGKILL):
            for member in self.members(name):
                with suppress(psutil.NoSuchProcess):
                    member.send_signal(number)
        self._started.pop(name).wait()

    def down(self):
        for name in reversed(self.running()):
            if name == "postgres":  # killed, it would leave its shared memory behind
                self._started[name].send_signal(signal.SIGQUIT)
                self._started[name].wait()
            else:
                self.kill(name)

    def wait_for(self, condition):
        """Fails as soon as a service does."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not (found := condition()):
            for name, process in self._started.items():
                is_job = "healthcheck" not in self.compose.services[name]
                assert process.poll() is None or (is_job and process.returncode == 0), self._tail(name)
            assert time.monotonic() < deadline, "\n".join(map(self._tail, self._started))
            time.sleep(1.5)
        return found

    def _meets(self, name, condition):
        if name not in self._started:
            return False
        if condition == "service_completed_successfully":
            return self._started[name].poll() == 0
        if name not in self._healthy and self.is_healthy(name):
            self._healthy.add(name)
        return name in self._healthy

    def _create(self, name):
        self.compose.lay_out(name)
        environment = self.compose.environment(name)
        if home := environment.get("AIRFLOW_HOME"):
            Path(home, "config").mkdir(parents=True)
            shutil.copy(
                Path(__file__).with_name("local_settings.py"), f"{home}/config/airflow_local_settings.py"
            )
        if name == "postgres":  # what its image does at the first start
            folder = self.compose.folder(name)
            (folder / "password").write_text(environment["POSTGRES_PASSWORD"])
            if user := self._inside(name)["user"]:
                for path in (folder, *folder.rglob("*")):
                    shutil.chown(path, user)
            options = ["-Upostgres", "--pwfile=password", "--auth=scram-sha-256", "-EUTF8", "--no-sync"]
            self.run(name, "initdb", *options).check_returncode()
            with Path(environment["PGDATA"], "postgresql.conf").open("a") as settings:
                settings.write("unix_socket_directories = ''\n")  # Debian's is a folder of the system

    def _inside(self, name):
        user = "nobody" if name == "postgres" and os.geteuid() == 0 else None
        return {"cwd": self.compose.folder(name), "env": self.compose.environment(name), "user": user}

    def _tail(self, name):
        return f"{name}:\n{(self.logs / f'{name}.log').read_text()[-3000:]}"
