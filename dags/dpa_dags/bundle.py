"""The DAGs as a bundle, for `[dag_processor] dag_bundle_config_list`."""

from pathlib import Path
from typing import Any

from airflow.dag_processing.bundles.local import LocalDagBundle


class DpaBundle(LocalDagBundle):
    """The installed package's folder, wherever each machine has it."""

    def __init__(self, **arguments: Any) -> None:
        super().__init__(path=str(Path(__file__).parent), **arguments)
