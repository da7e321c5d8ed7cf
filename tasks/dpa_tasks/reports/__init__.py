"""A report as a page, JSON and CSV, kept in the workspace and in MLflow, and shown in Airflow."""
