"""An MLflow server that keeps its own artifacts."""

import os
import shutil
import sys
from contextlib import contextmanager

from tests.servers.programs import free_port, listens, running


@contextmanager
def running_mlflow(folder, empty_store):
    """Gives its address. It is the app that `mlflow server` would start, without a second interpreter."""
    folder.mkdir()
    port, store = free_port(), shutil.copy(empty_store, folder)
    environment = os.environ | {
        "_MLFLOW_SERVER_FILE_STORE": f"sqlite:///{store}",
        "_MLFLOW_SERVER_ARTIFACT_ROOT": "mlflow-artifacts:/",
        "_MLFLOW_SERVER_ARTIFACT_DESTINATION": str(folder / "artifacts"),
        "_MLFLOW_SERVER_SERVE_ARTIFACTS": "true",
        "MLFLOW_ENABLE_AI_GATEWAY": "false",
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    }
    command = [
        sys.executable,
        "-m",
        "uvicorn",
        "mlflow.server.fastapi_app:app",
        "--host=127.0.0.1",
        f"--port={port}",
    ]
    with running(command, folder / "log", lambda: listens(port), env=environment):
        yield f"http://127.0.0.1:{port}"
