"""The embedded Airflow: SQLite and LocalExecutor, in the workspace's `airflow` folder.

Its parts start one by one because `airflow standalone` opens two log servers on every interface.
"""

import json
import secrets
from base64 import urlsafe_b64encode
from collections.abc import Mapping
from configparser import ConfigParser
from functools import partial
from importlib.resources import files
from pathlib import Path

from dpa_tasks.services import airflow_sqlite, preload
from dpa_tasks.services.addresses import Address
from dpa_tasks.services.supervisor import Service, python_module

USER = "admin"
EMBEDDED_VARIABLE = "DPA_EMBEDDED_AIRFLOW"
"""Tells a task that the whole of this Airflow is dpa's."""

_TUNING = {
    "api.enable_swagger_ui": "false",  # that page loads its scripts from another host
    "api.instance_name": "dpa",
    "core.dags_are_paused_at_creation": "false",
    "core.hostname_callable": "socket.gethostname",  # the default asks a name server
    "core.load_examples": "false",
    # A free slot goes to the oldest date, so a backfill's 10 runs, of up to 2 tasks, must not fill all.
    "core.parallelism": "24",
    "dag_processor.min_file_process_interval": "300",  # the DAGs change only with an upgrade
    "logging.colored_console_log": "false",
    "scheduler.scheduler_idle_sleep_time": "0.3",
    "workers.execution_api_retries": "8",  # a task may start before the API server listens
    "workers.execution_api_timeout": "30",  # training can keep every core busy
}
"""The operator's AIRFLOW__SECTION__KEY variables replace these."""


class EmbeddedAirflow:
    def __init__(self, home: Path, address: Address, environment: Mapping[str, str]) -> None:
        folder = home / "airflow"
        folder.mkdir(mode=0o700, exist_ok=True)
        keys = _kept(folder / "secrets.json", {"fernet_key": 32, "jwt_secret": 64, "secret_key": 32})
        passwords = folder / "passwords.json"
        self.password = _kept(passwords, {USER: 15})[USER]
        self._address = address
        wiring = {
            "api.base_url": address.url,
            "api.host": address.host,
            "api.port": str(address.port),
            "api.secret_key": keys["secret_key"],
            "api_auth.jwt_secret": keys["jwt_secret"],
            "core.dags_folder": str(files("dpa_dags")),
            "core.execution_api_server_url": f"{address.url}/execution/",
            "core.executor": "LocalExecutor",
            "core.fernet_key": keys["fernet_key"],
            "core.simple_auth_manager_passwords_file": str(passwords),
            "core.simple_auth_manager_users": f"{USER}:admin",
            "database.sql_alchemy_conn": f"sqlite:///{folder / 'airflow.db'}",
            "database.sql_alchemy_connect_args": f"{airflow_sqlite.__name__}.CONNECT_ARGS",
        }
        _write_config(folder / "airflow.cfg", _TUNING | wiring)
        # Variables meant for another Airflow must not lead this one into its database.
        ours = ("AIRFLOW_CONFIG", *(f"AIRFLOW__{key.replace('.', '__').upper()}" for key in wiring))
        self._environment = {name: value for name, value in environment.items() if not name.startswith(ours)}
        self._environment |= {"AIRFLOW_HOME": str(folder), EMBEDDED_VARIABLE: "1"}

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


def _write_config(path: Path, settings: Mapping[str, str]) -> None:
    """A file, not variables, so that Airflow's own command line needs only AIRFLOW_HOME."""
    config = ConfigParser()
    for name, value in settings.items():
        section, key = name.split(".")
        config.read_dict({section: {key: value.replace("%", "%%")}})
    path.touch(mode=0o600)
    with path.open("w", encoding="utf-8") as file:
        file.write(
            "# `dpa up` writes this file at each start. Set AIRFLOW__SECTION__KEY variables instead.\n"
        )
        config.write(file)


def _kept(path: Path, sizes: Mapping[str, int]) -> dict[str, str]:
    """Secrets of so many random bytes, made at first use and readable by their owner alone."""
    path.touch(mode=0o600)
    if not path.stat().st_size:
        made = {name: urlsafe_b64encode(secrets.token_bytes(size)).decode() for name, size in sizes.items()}
        path.write_text(json.dumps(made, indent=2) + "\n")
    return dict(json.loads(path.read_text()))
