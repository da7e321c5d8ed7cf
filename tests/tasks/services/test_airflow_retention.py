import os
import time

from dpa_tasks.services.airflow_retention import clean_airflow


def write_log(logs, dag, run, days_old, attempt=1):
    folder = logs / f"dag_id={dag}/run_id={run}"
    log = folder / f"task_id=train/attempt={attempt}.log"
    log.parent.mkdir(parents=True, exist_ok=True)
    log.touch()
    for path in (log, log.parent, folder):
        os.utime(path, (time.time() - days_old * 86400,) * 2)


def test_in_a_teams_airflow_only_the_old_logs_of_our_dags_go(tmp_path):
    write_log(tmp_path, "dpa_click", "old", 31)
    write_log(tmp_path, "dpa_click", "recent", 29)
    write_log(tmp_path, "dpa_click", "cleared", 1, attempt=2)
    write_log(tmp_path, "dpa_click", "cleared", 40)
    write_log(tmp_path, "dpa_invoices", "theirs", 400)

    report = clean_airflow(tmp_path, 30)

    kept = {folder.name.removeprefix("run_id=") for folder in tmp_path.glob("*/*")}
    assert kept == {"recent", "cleared", "theirs"}
    assert "removed: 1." in report and "left to its operator" in report
