"""Everything that runs: pipeline steps, validation, the registry and the command line."""

import os

NO_TELEMETRY = {
    "DO_NOT_TRACK": "true",
    "GX_ANALYTICS_ENABLED": "false",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
}

# MLflow and Great Expectations read these when imported, and every import of ours passes here first.
for _name, _value in NO_TELEMETRY.items():
    os.environ.setdefault(_name, _value)
