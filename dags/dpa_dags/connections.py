"""Airflow's connections, as the variables from which the stores read their addresses and credentials."""

import os
from collections.abc import Callable
from urllib.parse import quote, urlencode, urlsplit

from airflow.sdk import Connection
from airflow.sdk.exceptions import AirflowNotFoundException
from airflow.sdk.log import mask_secret

from dpa_core.errors import DpaError, Unavailable
from dpa_dags.environment import Variables

_FOR_POSTGRES_HOOK = ("cursor", "sqlalchemy_query", "sqlalchemy_scheme")


def read_connections() -> Variables:
    """Only those that are named: Airflow reports a failed look-up as a connection that does not exist."""
    variables: Variables = {}
    for setting, translate in _TRANSLATIONS.items():
        if conn_id := os.environ.get(setting):
            try:
                variables |= translate(Connection.get(conn_id))
            except AirflowNotFoundException:
                raise Unavailable(
                    f"Airflow did not give the connection that {setting} names. Set that variable to a "
                    "connection's id, and check Airflow's API server and secrets backend."
                ) from None
    return variables


def _postgres(connection: Connection) -> Variables:
    _refuse(connection, "iam")
    parameters = {
        "host": connection.host,
        "port": connection.port,
        "dbname": connection.schema,
        "user": connection.login,
        "password": connection.password,
    } | {name: value for name, value in connection.extra_dejson.items() if name not in _FOR_POSTGRES_HOOK}
    query = urlencode({name: value for name, value in parameters.items() if value}, quote_via=quote)
    mask_secret(quote(connection.password or "", safe=""))  # Airflow knows only the plain form
    return {"DPA_STORES__DATABASE": f"postgresql://?{query}"}


def _aws(connection: Connection) -> Variables:
    """What the connection leaves out is left to the machine, such as its role in place of keys."""
    _refuse(connection, "role_arn")
    extra = connection.extra_dejson
    endpoint = extra.get("service_config", {}).get("s3", {}).get("endpoint_url") or extra.get("endpoint_url")
    given = {
        "AWS_CA_BUNDLE": extra.get("verify"),
        "AWS_ENDPOINT_URL_S3": endpoint,
        "AWS_REGION": extra.get("region_name"),
        "AWS_DEFAULT_REGION": extra.get("region_name"),
    }
    variables: Variables = {name: value for name, value in given.items() if isinstance(value, str)}
    key, profile = connection.login or extra.get("aws_access_key_id"), extra.get("profile_name")
    if key or profile:
        variables |= {
            "AWS_ACCESS_KEY_ID": key,
            "AWS_SECRET_ACCESS_KEY": connection.password or extra.get("aws_secret_access_key"),
            "AWS_SESSION_TOKEN": extra.get("aws_session_token"),
            "AWS_PROFILE": profile,
        }
    return variables


def _mlflow(connection: Connection) -> Variables:
    """A password with no login is a token."""
    host, scheme = connection.host or "", "https" if connection.conn_type == "https" else "http"
    if not host:
        raise DpaError(f"The connection {connection.conn_id} has no host. Give it MLflow's address.")
    if connection.schema in ("http", "https"):
        scheme, path = connection.schema, ""
    else:
        path = connection.schema or ""  # where a connection written as a URI keeps it
    url = urlsplit(host if "://" in host else f"{scheme}://{host}")
    port = f":{connection.port}" if connection.port else ""
    login, password = connection.login or None, connection.password or None
    return {
        "MLFLOW_TRACKING_URI": f"{url.scheme}://{url.netloc}{port}{url.path.rstrip('/')}/{path}".rstrip("/"),
        "MLFLOW_TRACKING_USERNAME": login,
        "MLFLOW_TRACKING_PASSWORD": password if login else None,
        "MLFLOW_TRACKING_TOKEN": None if login else password,
    }


def _redis(connection: Connection) -> Variables:
    extra = connection.extra_dejson
    secure = connection.conn_type == "rediss" or str(extra.get("ssl")).lower() in ("true", "1")
    login = f"{quote(connection.login, safe='')}@" if connection.login else ""
    place = f"{connection.host}:{connection.port or 6379}/{extra.get('db') or connection.schema or 0}"
    tls = urlencode({name: value for name, value in extra.items() if name.startswith("ssl_") and value})
    url = f"rediss://{login}{place}?{tls}".removesuffix("?") if secure else f"redis://{login}{place}"
    return {"DPA_STORES__REDIS": url, "DPA_STORES__REDIS_PASSWORD": connection.password or None}


def _refuse(connection: Connection, option: str) -> None:
    """To ignore it would be to act under another identity than the connection's."""
    if connection.extra_dejson.get(option):
        raise DpaError(
            f"The connection {connection.conn_id} has `{option}`, which dpa cannot use. Name one with a "
            "login and password, or give the credentials in the environment."
        )


_TRANSLATIONS: dict[str, Callable[[Connection], Variables]] = {
    "DPA_POSTGRES_CONN_ID": _postgres,
    "DPA_AWS_CONN_ID": _aws,
    "DPA_MLFLOW_CONN_ID": _mlflow,
    "DPA_REDIS_CONN_ID": _redis,
}
