"""The embedded Airflow: SQLite and LocalExecutor, in the workspace's `airflow` folder.

Its parts start one by one because `airflow standalone` opens two log servers on every interface.
"""

import json
import secrets
from base64 import urlsafe_b64encode
from collections.abc import Mapping
from functools import partial
from importlib.resources import files
from pathlib import Path

from dpa_tasks.services import preload
from dpa_tasks.services.addresses import Address
from dpa_tasks.services.supervisor import Service, python_module

USER = "admin"

_DEFAULTS = {
    "AIRFLOW__API__ENABLE_SWAGGER_UI": "false",  # that page loads its scripts from another host
    "AIRFLOW__API__INSTANCE_NAME": "dpa",
    "AIRFLOW__CORE__DAGS_ARE_PAUSED_AT_CREATION": "false",
    "AIRFLOW__CORE__HOSTNAME_CALLABLE": "socket.gethostname",  # the default asks a name server
    "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
    "AIRFLOW__CORE__PARALLELISM": "4",
    "AIRFLOW__LOGGING__COLORED_CONSOLE_LOG": "false",
    "AIRFLOW__SCHEDULER__SCHEDULER_IDLE_SLEEP_TIME": "0.3",
    "AIRFLOW__WORKERS__EXECUTION_API_RETRIES": "8",  # a task may start before the API server listens
    "AIRFLOW__WORKERS__EXECUTION_API_TIMEOUT": "30",  # training can keep every core busy
}
"""The same variables in the operator's environment replace these."""


class EmbeddedAirflow:
    def __init__(self, home: Path, address: Address, environment: Mapping[str, str]) -> None:
        folder = home / "airflow"
        folder.mkdir(mode=0o700, exist_ok=True)
        # Left to itself Airflow fills this with absolute paths, and the workspace could not be moved.
        (folder / "airflow.cfg").touch(mode=0o600)
        keys = _kept(folder / "secrets.json", {"fernet_key": 32, "jwt_secret": 64, "secret_key": 32})
        passwords = folder / "passwords.json"
        self.password = _kept(passwords, {USER: 15})[USER]
        self._address = address
        # These come last, so that variables meant for another Airflow never lead us into its database.
        self._environment = {
            **_DEFAULTS,
            **environment,
            "AIRFLOW_CONFIG": str(folder / "airflow.cfg"),
            "AIRFLOW_HOME": str(folder),
            "AIRFLOW__API__BASE_URL": address.url,
            "AIRFLOW__API__HOST": address.host,
            "AIRFLOW__API__PORT": str(address.port),
            "AIRFLOW__API__SECRET_KEY": keys["secret_key"],
            "AIRFLOW__API_AUTH__JWT_SECRET": keys["jwt_secret"],
            "AIRFLOW__CORE__DAGS_FOLDER": str(files("dpa_dags")),
            "AIRFLOW__CORE__EXECUTION_API_SERVER_URL": f"{address.url}/execution/",
            "AIRFLOW__CORE__EXECUTOR": "LocalExecutor",
            "AIRFLOW__CORE__FERNET_KEY": keys["fernet_key"],
            "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE": str(passwords),
            "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_USERS": f"{USER}:admin",
            "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": f"sqlite:///{folder / 'airflow.db'}",
        }

    def migration(self) -> Service:
        return Service("airflow-migration", python_module("airflow", "db", "migrate"), self._environment)

    def services(self) -> list[Service]:
        return [
            self._service("api-server", "metadatabase"),
            self._service("dag-processor", "dag_processor"),
            self._service("scheduler", "scheduler", "--skip-serve-logs", preloaded=True),
            self._service("triggerer", "triggerer", "--skip-serve-logs"),
        ]

    def _service(self, command: str, health_key: str, *options: str, preloaded: bool = False) -> Service:
        launcher = [preload.__name__] if preloaded else []
        return Service(
            f"airflow-{command}",
            python_module(*launcher, "airflow", command, *options),
            self._environment,
            is_ready=partial(self._is_healthy, health_key),
        )

    def _is_healthy(self, key: str) -> bool:
        page = self._address.fetch("/api/v2/monitor/health")
        return page is not None and json.loads(page)[key]["status"] == "healthy"


def _kept(path: Path, sizes: Mapping[str, int]) -> dict[str, str]:
    """Secrets of so many random bytes, made at first use and readable by their owner alone."""
    path.touch(mode=0o600)
    if not path.stat().st_size:
        made = {name: urlsafe_b64encode(secrets.token_bytes(size)).decode() for name, size in sizes.items()}
        path.write_text(json.dumps(made, indent=2) + "\n")
    return dict(json.loads(path.read_text()))
