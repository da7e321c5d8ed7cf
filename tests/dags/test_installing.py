"""dpa in another team's Airflow, which has no workspace yet."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from dpa_tasks.services.airflow_retention import DAG_IDS
from tests.servers.programs import extra

SECRET = "p@ss/w:rd &?#%+é-kzq"
BUNDLES = [
    {"name": "dags-folder", "classpath": "airflow.dag_processing.bundles.local.LocalDagBundle", "kwargs": {}},
    {"name": "dpa", "classpath": "dpa_dags.bundle.DpaBundle", "kwargs": {}},
]
THEIRS = """
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG

with DAG("theirs"):
    EmptyOperator(task_id="one")
"""


def connection(store, **fields):
    return f"DPA_{store}_CONN_ID", json.dumps({"conn_type": "generic", **fields})


LOGIN = {"login": "ann", "password": SECRET}
CONNECTIONS = {
    "postgres": connection(
        "POSTGRES", host="db", port=5433, schema="a b", extra={"sslmode": "require", "cursor": "x"}, **LOGIN
    ),
    "keys": connection("AWS", extra={"region_name": "eu-west-1", "endpoint_url": "http://s3:1"}, **LOGIN),
    "keys in extra": connection(
        "AWS", extra={"aws_access_key_id": "a", "aws_secret_access_key": SECRET, "aws_session_token": "t-kzq"}
    ),
    "machine's role": connection("AWS", extra={"verify": True}),
    "login": connection("MLFLOW", host="https://ml/prefix/", port=8443, **LOGIN),
    "token": connection("MLFLOW", host="ml", schema="https", password=SECRET),
    "uri": ("DPA_MLFLOW_CONN_ID", "https://ml:8443/prefix"),
    "redis": connection("REDIS", host="cache", extra={"db": 2, "ssl": True, "ssl_ca_certs": "/ca"}, **LOGIN),
    "role": connection("AWS", extra={"role_arn": "arn:other"}),
    "iam": connection("POSTGRES", host="db", extra={"iam": True}),
    "no host": connection("MLFLOW"),
    "absent": ("DPA_POSTGRES_CONN_ID", None),
}


@pytest.fixture(scope="module")
def airflow(tmp_path_factory):
    home = tmp_path_factory.mktemp("airflow")
    (home / "dags").mkdir()
    (home / "dags/dpa.py").write_text("from dpa_dags.for_airflow import *\n")
    (home / "dags/theirs.py").write_text(THEIRS)
    variables = {
        "PATH": os.defpath,
        "AIRFLOW_HOME": str(home),
        "AIRFLOW__CORE__DAG_IGNORE_FILE_SYNTAX": "regexp",
        "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
        "AIRFLOW__DAG_PROCESSOR__DAG_BUNDLE_CONFIG_LIST": json.dumps(BUNDLES),
    }
    command = [sys.executable, Path(__file__).with_name("their_airflow.py"), home / "found.json"]
    subprocess.run(command, input=json.dumps(CONNECTIONS), text=True, cwd=home, env=variables, check=True)
    return json.loads((home / "found.json").read_text())


@pytest.fixture
def given(airflow):
    return {name: own.get("variables") or own.get("error") for name, own in airflow["connections"].items()}


def test_one_line_gives_every_dag_and_a_worker_finds_each_again(airflow):
    assert airflow["dags-folder"] == {
        "theirs": ["theirs.py", True],
        **{key: ["dpa.py", True] for key in DAG_IDS},
    }


def test_so_does_the_bundle(airflow):
    assert airflow["dpa"] == {name: [f"{name}.py", True] for name in DAG_IDS}


def test_the_dags_and_the_plugin_change_nothing_of_that_airflow(airflow):
    assert "dpa" in airflow["plugins"]
    assert airflow["after"] == airflow["before"]
    assert not {"dpa_tasks", "mlflow", "numba", "polars"} & set(airflow["modules"])


def test_libpq_reads_a_postgres_connection_back(given):
    read = extra("postgres", "psycopg.conninfo").conninfo_to_dict(given["postgres"]["DPA_STORES__DATABASE"])
    assert read == {
        "host": "db",
        "port": "5433",
        "dbname": "a b",
        "user": "ann",
        "password": SECRET,
        "sslmode": "require",
    }


def test_aws_keys_replace_all_of_the_machines_and_an_empty_connection_none(given):
    assert given["keys"] == {
        "AWS_ACCESS_KEY_ID": "ann",
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_SESSION_TOKEN": None,
        "AWS_PROFILE": None,
        "AWS_ENDPOINT_URL_S3": "http://s3:1",
        "AWS_REGION": "eu-west-1",
        "AWS_DEFAULT_REGION": "eu-west-1",
    }
    assert list(given["keys in extra"].values()) == ["a", SECRET, "t-kzq", None]
    assert not given["machine's role"]


def test_mlflow_gets_an_address_with_no_login_and_one_kind_of_credential(given):
    assert list(given["login"].values()) == ["https://ml:8443/prefix", "ann", SECRET, None]
    assert list(given["token"].values()) == ["https://ml", None, None, SECRET]
    assert list(given["uri"].values()) == ["https://ml:8443/prefix", None, None, None]


def test_a_redis_connection_keeps_its_tls_and_database(given):
    assert list(given["redis"].values()) == ["rediss://ann@cache:6379/2?ssl_ca_certs=%2Fca", SECRET]


def test_what_dpa_cannot_use_is_refused_and_a_missing_connection_is_tried_again(given):
    assert given["role"].startswith("DpaError") and "role_arn" in given["role"]
    assert given["iam"].startswith("DpaError") and "no host" in given["no host"]
    assert given["absent"].startswith("Unavailable") and "DPA_POSTGRES_CONN_ID" in given["absent"]


def test_airflow_masks_each_secret_in_the_form_that_the_stores_get(airflow):
    logged = str([own.get("logged") for own in airflow["connections"].values()])
    assert "***" in logged and "kzq" not in logged
