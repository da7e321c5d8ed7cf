"""The services of docker/compose.yaml, running, as an operator sees them."""

from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from dpa_core.workspace import Workspace
from tests.cluster.compose import Compose
from tests.cluster.processes import Processes
from tests.end_to_end.stack import Servers
from tests.servers.programs import extra

WORKERS = ("worker-1", "worker-2")


class Cluster(Servers):
    def __init__(self, root):
        self.root, self.compose = root, Compose(root)
        self.processes = Processes(self.compose, root / "logs")
        self.wait_for = self.processes.wait_for
        self.airflow_url, self.mlflow_url, self.ads_url = map(
            self.compose.url, ("api-server", "mlflow", "ad-server")
        )
        self.password = self.compose.secrets["AIRFLOW_ADMIN_PASSWORD"]
        self.workers = {self.compose.hosts[name]: name for name in WORKERS}

    @contextmanager
    def workspace(self):
        """What `docker compose run dpa` opens, but in this process, which has everything imported."""
        with pytest.MonkeyPatch.context() as patch:
            for name, value in self.compose.environment("dpa").items():
                if name.startswith(("AWS_", "DPA_", "MLFLOW_")):
                    patch.setenv(name, value)
            yield Workspace.open()

    def database(self, name):
        """A connection of PostgreSQL's superuser."""
        import psycopg

        return psycopg.connect(self.database_url(name))

    def database_url(self, name):
        address = self.compose.command("databases")[1].rpartition("@")[2]
        return f"postgresql://postgres:{self.compose.secrets['POSTGRES_PASSWORD']}@{address}/{name}"

    def unpause(self, dag):
        self.airflow(f"dags/dpa_{dag}", {"is_paused": False}, "PATCH")

    def tasks(self, query=""):
        return self.airflow(f"dags/~/dagRuns/~/taskInstances?limit=100&{query}")["task_instances"]


@contextmanager
def running_cluster():
    for name, module in {"celery": "celery", "postgres": "psycopg", "redis": "redis", "s3": "boto3"}.items():
        extra(name, module)
    with TemporaryDirectory() as scratch:
        Path(scratch).chmod(0o711)  # PostgreSQL may run as another user
        cluster = Cluster(Path(scratch))
        cluster.compose.lay_out("dpa")
        try:
            cluster.processes.up(
                name for name, own in cluster.compose.services.items() if "profiles" not in own
            )
            cluster.wait_for(lambda: cluster.airflow("dags")["dags"])
            yield cluster
        finally:
            cluster.processes.down()
