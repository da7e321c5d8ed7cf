"""What maintenance removed."""

from dataclasses import dataclass, field


@dataclass
class MaintenanceReport:
    versions: int = 0
    mlflow_runs: int = 0
    checkpoints: int = 0
    abandoned_steps: int = 0
    ledger_runs: int = 0
    data_docs_pages: int = 0
    reports: int = 0
    """Each with its MLflow run."""
    rejects_files: int = 0
    inbox_files: int = 0
    events: int = 0
    compacted_files: int = 0
    """Small event files that were merged into larger ones."""
    unlisted_files: int = 0
    """Event files that had been replaced or deleted, or were left by a kill."""
    catalog_files: int = 0
    """Those of old catalogs and location feeds, and what was derived from undone ones."""
    notes: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        counts = {name: count for name, count in vars(self).items() if isinstance(count, int) and count}
        lines = [f"{count:>11,} {name.replace('_', ' ')}" for name, count in counts.items()]
        return "\n".join(["Removed:" if lines else "Nothing to remove.", *lines, *self.notes])
