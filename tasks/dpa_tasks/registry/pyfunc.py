"""The MLflow model. Each version holds a copy of this file, run on loading, so nothing is pickled."""

from pathlib import Path
from typing import Any

from mlflow.models import set_model
from mlflow.pyfunc.model import PythonModel, PythonModelContext

from dpa_core.frames import text_frame
from dpa_core.models.snapshot import Snapshot


class SnapshotModel(PythonModel):
    def load_context(self, context: PythonModelContext) -> None:
        self.snapshot = Snapshot.load(Path(context.artifacts["snapshot"]))

    # With a type on model_input, MLflow would put a signature of its own in place of ours.
    def predict(self, context, model_input, params=None) -> Any:  # type: ignore[no-untyped-def]
        return self.snapshot.score(text_frame(model_input, self.snapshot.columns))


set_model(SnapshotModel())
