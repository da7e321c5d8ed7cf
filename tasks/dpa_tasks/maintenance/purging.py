"""Really freeing space in the embedded MLflow store, where a deletion only moves things to the trash.

`mlflow gc` cannot be kept from emptying other experiments' trash too, so this uses the store as it does.
"""

import shutil
from collections.abc import Collection
from typing import Any

from mlflow.entities.model_registry.model_version_stages import STAGE_DELETED_INTERNAL
from mlflow.store.model_registry.dbmodels.models import SqlModelVersion, SqlModelVersionTag
from mlflow.store.tracking.dbmodels.models import SqlInput

from dpa_tasks.registry.tracking import Tracking, names_embedded, registered_name


def is_embedded(tracking: Tracking) -> bool:
    return names_embedded(tracking.workspace, tracking.uri)


def purge(tracking: Tracking, model: str, logged_models: Collection[str], runs: Collection[str]) -> None:
    """Files go before their rows, since the rows are how a repeat finds them."""
    name = registered_name(model)
    artifacts = tracking.workspace.home / "mlartifacts" / name
    for folder in [*(f"models/{logged}" for logged in logged_models), *runs]:
        if (artifacts / folder).exists():
            shutil.rmtree(artifacts / folder)

    store: Any = tracking.client._tracking_client.store
    with store.ManagedSessionMaker(read_only=False) as session:  # rows that even `mlflow gc` leaves
        session.query(SqlInput).filter(SqlInput.destination_id.in_(logged_models)).delete()
        versions = session.query(SqlModelVersion.version, SqlModelVersion.current_stage).filter_by(name=name)
        for number, stage in sorted(versions)[:-1]:  # the next version is numbered after the highest
            if stage == STAGE_DELETED_INTERNAL:
                session.query(SqlModelVersionTag).filter_by(name=name, version=number).delete()
                session.query(SqlModelVersion).filter_by(name=name, version=number).delete()
    for logged in logged_models:
        store._hard_delete_logged_model(logged)
    for run in runs:
        store._hard_delete_run(run)
