"""MLflow: runs, registered snapshots and the `champion` alias."""
