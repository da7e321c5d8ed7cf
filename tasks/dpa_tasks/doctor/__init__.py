"""Checking a workspace's health. Checks repair nothing, and one that fails is itself a finding."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import get_args

from dpa_core.errors import DpaError
from dpa_core.workspace import Workspace
from dpa_tasks.doctor import experiment, freshness, pixels, serving, settings, stores, versions
from dpa_tasks.doctor.findings import Area, Finding
from dpa_tasks.doctor.freshness import stale_champions

__all__ = ["Finding", "examine", "examine_home", "stale_champions"]

_IMPATIENT = {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0", "MLFLOW_HTTP_REQUEST_TIMEOUT": "10"}


def examine_home(home: Path | None) -> list[Finding]:
    """Like `examine`, for a workspace whose settings may not load."""
    try:
        workspace = Workspace.open(home)
    except (DpaError, OSError) as error:
        return [Finding("settings", "problem", str(error), "Correct that, and run `dpa doctor` again.")]
    return examine(workspace)


def examine(workspace: Workspace) -> list[Finding]:
    def run(area: Area, *checks: Callable[[Workspace], Iterable[Finding]]) -> list[Finding]:
        return [finding for check in checks for finding in _guarded(area, check, workspace)]

    ledger, registry = run("stores", stores.check_ledger), run("stores", stores.check_mlflow_store)
    findings = [*ledger, *registry, *run("stores", stores.check_disk)]
    if _sound(ledger) or not workspace.settings.stores.files:  # or S3 may be what failed
        findings += run("stores", stores.check_inbox, stores.check_file_store)
    findings += run("versions", versions.check_libraries)
    if _sound(ledger):
        findings += run("settings", settings.check_features, settings.check_advertisers, pixels.check_matches)
        findings += run("stores", stores.check_event_files, stores.check_checkpoints, stores.check_feeds)
        findings += run("stores", serving.check_redis)
        findings += run("freshness", freshness.check_champions)
    if _sound(ledger) and _sound(registry):
        with _impatient_with_mlflow():
            findings += run("versions", versions.check_registry, experiment.check_aliases)
            findings += run("freshness", freshness.check_status)
    return sorted(findings, key=lambda finding: get_args(Area).index(finding.area))


def _sound(findings: list[Finding]) -> bool:
    return all(finding.level != "problem" for finding in findings)


def _guarded(
    area: Area, check: Callable[[Workspace], Iterable[Finding]], workspace: Workspace
) -> Iterator[Finding]:
    try:
        yield from check(workspace)
    except DpaError as error:
        yield Finding(area, "problem", str(error))
    except Exception as error:  # damage can surface as any library's exception
        message = f"A check failed with {type(error).__name__}: {str(error)[:300]}"
        yield Finding(area, "problem", message, "Deal with any other problem first, as it may be the cause.")


@contextmanager
def _impatient_with_mlflow() -> Iterator[None]:
    before = {name: os.environ[name] for name in _IMPATIENT if name in os.environ}
    os.environ.update(_IMPATIENT)
    try:
        yield
    finally:
        for name in _IMPATIENT:
            del os.environ[name]
        os.environ.update(before)
