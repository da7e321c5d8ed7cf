"""Drives the installed `dpa` command and its real servers, as an operator would."""

import json
import os
import re
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

import httpx
import psutil

from tests.servers.programs import free_ports

INSTALLED = Path(sys.executable).with_name("dpa")
PATIENCE_SECONDS = 600
ENDED = ("success", "failed")


class Servers:
    """Airflow's and MLflow's APIs. A subclass gives their URLs, `password` and `wait_for`."""

    @cached_property
    def _token(self):
        login = {"username": "admin", "password": self.password}
        return httpx.post(f"{self.airflow_url}/auth/token", json=login, timeout=60).json()["access_token"]

    def page(self, path):
        """Of Airflow's API server, after a login."""
        return httpx.get(
            f"{self.airflow_url}/{path}", headers={"Authorization": f"Bearer {self._token}"}, timeout=300
        )

    def airflow(self, path, body=None, method="POST"):
        """A GET of Airflow's REST API, or that method with the body."""
        for _ in range(5):  # on SQLite, its audit log may refuse a POST before anything is done
            response = httpx.request(
                "GET" if body is None else method,
                f"{self.airflow_url}/api/v2/{path}",
                json=body,
                headers={"Authorization": f"Bearer {self._token}"},
                timeout=60,
            )
            if body is None or response.status_code != 500:
                break
        assert response.is_success, response.text
        return response.json()

    def finished_run(self, model, run_type="scheduled"):
        """The DAG's first run of that type, once it has ended."""

        def find():
            runs = self.airflow(f"dags/~/dagRuns?run_type={run_type}&order_by=id")["dag_runs"]
            first = next((run for run in runs if run["dag_id"] == f"dpa_{model}"), None)
            return first if first and first["state"] in ENDED else None

        return Run(self, self.wait_for(find))

    def trigger(self, dag, **parameters):
        """Starts a run with no date, and returns a function that gives it once it has ended, or else None."""
        run = self.airflow(f"dags/dpa_{dag}/dagRuns", {"logical_date": None, "conf": parameters})

        def ended():
            now = self.airflow(f"dags/dpa_{dag}/dagRuns/{run['dag_run_id']}")
            return Run(self, now) if now["state"] in ENDED else None

        return ended

    def runs(self, dag, query=""):
        """All that match, oldest first."""
        found = []
        path = f"dags/dpa_{dag}/dagRuns?order_by=id&{query}"
        while page := self.airflow(f"{path}&offset={len(found)}")["dag_runs"]:
            found += page
        return found

    def champion(self, model):
        """The version that MLflow's server names."""
        url = f"{self.mlflow_url}/api/2.0/mlflow/registered-models/alias?name=dpa-{model}&alias=champion"
        return httpx.get(url, timeout=60).json()["model_version"]


class Dpa(Servers):
    """`dpa up` or `dpa demo` on free ports, with the virtual environment off the PATH."""

    def __init__(self, command, home, *options, program=INSTALLED, **variables):
        self.home, self._program = home, program
        self.ports = free_ports(3)
        self.airflow_url, self.mlflow_url, self.ads_url = (f"http://127.0.0.1:{port}" for port in self.ports)
        self._output = home.with_name(f"{command}-{self.ports[0]}.txt")
        with self._output.open("w") as output:
            self.process = subprocess.Popen(
                self._command(
                    command,
                    f"--airflow-port={self.ports[0]}",
                    f"--mlflow-port={self.ports[1]}",
                    f"--port={self.ports[2]}",
                    *options,
                ),
                env=self._environment() | variables,
                stdout=output,
                stderr=subprocess.STDOUT,
            )

    def _command(self, *arguments):
        return [self._program, *arguments, "--home", self.home]

    def _environment(self):
        inherited = {
            name: value for name, value in os.environ.items() if not re.match("DPA_|MLFLOW_|PYTHONPATH", name)
        }
        return inherited | {"PATH": os.defpath}

    def run(self, *arguments):
        return subprocess.run(
            self._command(*arguments), env=self._environment(), capture_output=True, text=True
        )

    def status(self):
        return json.loads(self.run("status", "--json").stdout)["models"]

    @property
    def output(self):
        return self._output.read_text()

    @property
    def password(self):
        return re.search(r"password: (\S+)", self.output)[1]

    def descendants(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def wait_for(self, condition):
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not (found := condition()):
            assert self.process.poll() is None and time.monotonic() < deadline, self.output
            time.sleep(0.5)
        return found

    def assert_ends(self, exit_code, descendants):
        assert self.process.wait(PATIENCE_SECONDS) == exit_code, self.output
        assert "Traceback" not in self.output
        assert not [
            each for each in descendants if each.is_running() and each.status() != psutil.STATUS_ZOMBIE
        ]


class Run:
    def __init__(self, dpa, run):
        self._dpa = dpa
        self.id, self.state = run["dag_run_id"], run["state"]
        self._tasks_path = f"dags/{run['dag_id']}/dagRuns/{self.id}/taskInstances"
        self.url = f"{dpa.airflow_url}/dags/{run['dag_id']}/runs/{self.id}"
        self.tasks = {task["task_id"]: task for task in dpa.airflow(self._tasks_path)["task_instances"]}
        self.states = {name: task["state"] for name, task in self.tasks.items()}

    def log(self, task, attempt=1):
        return "\n".join(
            line["event"]
            for line in self._dpa.airflow(f"{self._tasks_path}/{task}/logs/{attempt}")["content"]
        )


@contextmanager
def launched(command, home, *options, **variables):
    dpa = Dpa(command, home, *options, **variables)
    try:
        yield dpa
    finally:
        dpa.process.terminate()
        dpa.process.wait()


@contextmanager
def served(command, home, stop_signal=signal.SIGTERM, **variables):
    """A stack that is ready. On the way out, the signal must end it cleanly and leave no process."""
    with launched(command, home, **variables) as dpa:
        dpa.wait_for(lambda: "Ready" in dpa.output)
        yield dpa
        descendants = dpa.descendants()
        dpa.process.send_signal(stop_signal)
        dpa.assert_ends(0, descendants)
