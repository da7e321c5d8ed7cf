"""Installs dpa in this process's Airflow in each way, and writes what happened as JSON to the file named."""

import json
import logging
import os
import sys
from pathlib import Path

from airflow import plugins_manager
from airflow.configuration import conf
from airflow.dag_processing.bundles.manager import DagBundlesManager
from airflow.dag_processing.dagbag import BundleDagBag
from airflow.sdk._shared.secrets_masker import redact
from airflow.serialization.serialized_objects import DagSerialization


def parse(bundle, file=""):
    """With a file, as a worker does."""
    bag = BundleDagBag(
        bundle.path / file, safe_mode=not file, bundle_path=bundle.path, bundle_name=bundle.name
    )
    assert not bag.import_errors, bag.import_errors
    return bag.dags


def state(theirs):
    loggers = {name: logging.getLogger(name) for name in ("", "airflow", "airflow.task", "sqlalchemy")}
    return {
        "settings": conf.as_dict(display_sensitive=True, raw=True),
        "environment": dict(os.environ),
        "logging": {
            name: repr((own.level, own.handlers, own.filters, own.disabled)) for name, own in loggers.items()
        },
        "their DAG": DagSerialization.to_dict(parse(theirs, "theirs.py")["theirs"]),
    }


def translate(setting, connection):
    from dpa_core.errors import DpaError
    from dpa_dags.connections import read_connections
    from dpa_dags.environment import having

    with having({setting: "given", "AIRFLOW_CONN_GIVEN": connection}):
        try:
            variables = read_connections()
        except DpaError as error:
            return {"error": f"{type(error).__name__}: {error}"}
    return {"variables": variables, "logged": str([redact(value) for value in variables.values()])}


folder = DagBundlesManager().get_bundle("dags-folder")
found = {"before": state(folder), "plugins": [each["name"] for each in plugins_manager.get_plugin_info()]}
for bundle in DagBundlesManager().get_all_dag_bundles():
    files = {name: dag.relative_fileloc for name, dag in parse(bundle).items()}
    found[bundle.name] = {name: [file, name in parse(bundle, file)] for name, file in files.items()}
found |= {"after": state(folder), "modules": list(sys.modules)}
found["connections"] = {name: translate(*case) for name, case in json.load(sys.stdin).items()}
Path(sys.argv[1]).write_text(json.dumps(found))
