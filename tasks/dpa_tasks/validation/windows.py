"""Judging a model's windows."""

from collections.abc import Sequence

from dpa_core.chain.checks import Check
from dpa_core.clock import iso
from dpa_core.store.files import FileStore


def validate_windows(
    files: FileStore, model: str, checks: Sequence[Check]
) -> tuple[list[tuple[str, ...]], str]:
    """Returns each check's faults, and the name of the Data Docs page."""
    from dpa_tasks.validation.data_docs import Row, write_data_docs
    from dpa_tasks.validation.suite import run_suite

    findings = run_suite(model, [check.limits for check in checks])
    faults = [check.verdict.faults + found for check, found in zip(checks, findings.faults, strict=True)]
    latest = {
        check.verdict.window: Row(iso(check.verdict.window), check.limits, found)
        for check, found in zip(checks, faults, strict=True)
    }
    rows = [latest[window] for window in sorted(latest, reverse=True)]
    return faults, write_data_docs(files, model, "windows.j2", rows, findings)
