import os
import subprocess

from dpa_tasks.services.supervisor import python_module

FORKED_TASK = """
import os, signal, sys
assert {"great_expectations", "mlflow", "polars"} <= set(sys.modules)
import polars as pl
if os.fork() == 0:
    signal.alarm(60)  # a pool that started before the fork hangs for ever
    print(sys.argv[1], len(pl.select(n=pl.int_range(1_000_000)).group_by(pl.col("n") % 7).len()), flush=True)
    os._exit(0)
os.wait()
"""


def test_polars_works_in_a_task_forked_after_preloading(tmp_path):
    (tmp_path / "forked_task.py").write_text(FORKED_TASK)
    command = python_module("dpa_tasks.services.preload", "forked_task", "groups:")
    done = subprocess.run(command, env={**os.environ, "PYTHONPATH": str(tmp_path)}, stdout=subprocess.PIPE)
    assert done.stdout == b"groups: 7\n"
