"""Starting Spark."""

import logging
import os
import sys
from contextlib import ExitStack

from pyspark import SparkConf, SparkContext

from dpa_core.partitioned.settings import SparkSettings
from dpa_tasks.spark.places import explaining

logger = logging.getLogger(__name__)

_NOT_STARTED = (
    "Spark did not start: {}. Check [spark] in dpa.toml, any SPARK_HOME, and that Java 17 or later is "
    "installed."
)
_DEFAULTS = {
    "spark.app.name": "dpa-click",
    "spark.ui.enabled": "false",  # it would listen on every interface, with no password
    "spark.ui.showConsoleProgress": "false",
    "spark.locality.wait": "0",  # a round's examples are few beside its models, which are in the store
    "spark.executorEnv.POLARS_MAX_THREADS": "1",  # a task has one core
}
_LOOPBACK = "127.0.0.1"
_ON_THIS_MACHINE = {
    "spark.driver.host": _LOOPBACK,
    "spark.driver.bindAddress": _LOOPBACK,
    "spark.executorEnv.SPARK_LOCAL_IP": _LOOPBACK,
}


def spark_context(settings: SparkSettings, holder: ExitStack) -> SparkContext:
    """The one that this process has, or else a new one, which the holder will stop."""
    if SparkContext._active_spark_context:
        return SparkContext._active_spark_context
    assert settings.master is not None
    conf = dict(_DEFAULTS)
    if settings.master.startswith("local"):
        conf |= _ON_THIS_MACHINE
        os.environ.setdefault("SPARK_LOCAL_IP", _LOOPBACK)
    for key, value in settings.conf.items():
        conf[key] = str(value).lower() if isinstance(value, bool) else str(value)
    os.environ["PYSPARK_PYTHON"] = settings.python or os.environ.get("PYSPARK_PYTHON", sys.executable)
    logger.info("click: starting Spark, for %d partitions", settings.partitions)
    with explaining(_NOT_STARTED):
        context = SparkContext(conf=SparkConf().setMaster(settings.master).setAll(list(conf.items())))
    holder.callback(_stop, context)
    return context


def _stop(context: SparkContext) -> None:
    try:
        context.stop()
    except OSError:  # its JVM has died, and the job's error says so
        context.stop()  # this time it goes on to the Python side
        SparkContext._gateway = SparkContext._jvm = None  # so that the next context starts another JVM
