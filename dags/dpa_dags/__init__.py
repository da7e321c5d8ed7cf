"""Airflow wiring: schedules and the order of steps."""
