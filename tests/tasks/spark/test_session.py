"""Starting and stopping. Each test has Spark to itself."""

import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest

from dpa_core.errors import Unavailable
from dpa_core.partitioned.settings import SparkSettings
from dpa_tasks import spark
from tests.scenario import configure
from tests.servers.programs import extra, program

LOCAL = """
[spark]
master = "local[1]"
conf = { "spark.driver.extraJavaOptions" = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC" }
"""


@pytest.fixture
def context_class(monkeypatch):
    monkeypatch.setenv("PYSPARK_PYTHON", sys.executable)
    monkeypatch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
    return extra("spark", "pyspark").SparkContext


def test_a_spark_home_that_is_gone_is_explained(context_class, monkeypatch, tmp_path):
    from dpa_tasks.spark.session import spark_context

    for name in ("_gateway", "_jvm"):
        monkeypatch.setattr(context_class, name, None)
    monkeypatch.setenv("SPARK_HOME", str(tmp_path))
    with pytest.raises(Unavailable, match=r"^Spark did not start: .*spark-submit"), ExitStack() as holder:
        spark_context(SparkSettings(master="local"), holder)


def test_scratch_goes_with_spark_and_a_dead_jvm_is_explained_and_forgotten(context_class, workspace):
    program("java")
    cluster = spark._cluster(configure(workspace, LOCAL))
    with spark.sharing_spark():
        (left,) = cluster(1).gather(lambda *_: tempfile.mkdtemp(), [0])
        assert Path(left).exists()
    assert not Path(left).exists()

    with pytest.raises(Unavailable, match="JVM does not answer"), spark.sharing_spark():
        places = cluster(1)
        context_class._gateway.proc.kill()
        context_class._gateway.proc.wait()
        places.gather(lambda *_: None, [0])
    assert (context_class._active_spark_context, context_class._gateway) == (None, None)
