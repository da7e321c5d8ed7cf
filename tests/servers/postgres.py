"""One PostgreSQL server for each test process, and a new database for each test."""

import os
import shutil
import signal
import subprocess
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from uuid import uuid4

import pytest

from tests.servers.programs import extra, free_port, program, running

PASSWORD = "postgres-password-5f1c"


@dataclass(frozen=True)
class PostgresServer:
    port: int

    def url(self, name="postgres"):
        return f"postgresql://dpa:{PASSWORD}@127.0.0.1:{self.port}/{name}"

    def execute(self, statement):
        import psycopg

        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(statement)

    def new_database(self):
        name = f"test_{uuid4().hex}"
        self.execute(f"CREATE DATABASE {name}")
        return self.url(name)

    def disconnect(self, url):
        """Ends every connection to that database, as a failover would."""
        name = url.rpartition("/")[2]
        self.execute(
            f"SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity WHERE datname = '{name}'"
        )


@pytest.fixture(scope="session")
def postgres_server():
    psycopg, initdb = extra("postgres", "psycopg"), Path(program("initdb"))
    server, user = PostgresServer(free_port()), "nobody" if os.geteuid() == 0 else None

    def ready():
        try:
            server.execute("SELECT 1")
        except psycopg.OperationalError:
            return False
        return True

    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "password").write_text(PASSWORD)
        if user:
            shutil.chown(folder, user)
        options = ["-Udpa", "--pwfile=password", "--auth=scram-sha-256", "-EUTF8", "--no-locale", "--no-sync"]
        subprocess.run([initdb, *options, "data"], cwd=folder, user=user, check=True, capture_output=True)
        command = [initdb.with_name("postgres"), "-Ddata", "-h127.0.0.1", f"-p{server.port}", "-k", "", "-F"]
        with running([*command, "-N300"], folder / "log", ready, cwd=folder, user=user) as process:
            yield server
            process.send_signal(signal.SIGINT)  # or it waits for its clients


@pytest.fixture
def postgres_url(postgres_server):
    url = postgres_server.new_database()
    yield url
    postgres_server.execute(f"DROP DATABASE {url.rpartition('/')[2]} WITH (FORCE)")
