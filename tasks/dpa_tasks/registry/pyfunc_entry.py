"""Each registered version holds a copy of this file and runs it on loading, so nothing is pickled.

Those copies outlive releases: the name imported here must stay where it is.
"""

from mlflow.models import set_model

from dpa_tasks.registry.pyfunc import SnapshotModel

set_model(SnapshotModel())
