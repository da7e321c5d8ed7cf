import pytest

from dpa_core.partitioned import slices
from dpa_core.store import id_index, row_groups
from dpa_tasks import spark
from tests.one_process_cluster import one_process_cluster


@pytest.fixture(autouse=True)
def _small_slices_and_no_spark(monkeypatch):
    monkeypatch.setattr(row_groups, "ROW_GROUP_ROWS", 256)
    monkeypatch.setattr(id_index, "MAX_UNINDEXED_ROWS", 1500)
    monkeypatch.setattr(slices, "FEWEST_ROWS", 500)
    monkeypatch.setattr(spark, "_cluster", one_process_cluster)
