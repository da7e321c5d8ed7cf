"""Each Airflow process's `airflow_local_settings`: the two host names for which Airflow has no setting."""

import os
import socket

import uvicorn

__all__ = []

_HOST, _run = os.environ["HOSTNAME"], uvicorn.run

socket.gethostname = lambda: _HOST
uvicorn.run = lambda *app, **options: _run(
    *app, **options | {"host": _HOST}
)  # log servers take every interface
