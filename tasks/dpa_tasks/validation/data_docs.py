"""Data Docs as one page, in a frame of our own: Great Expectations' loads scripts from outside hosts."""

from collections.abc import Sequence
from pathlib import Path

from great_expectations.render.renderer import ValidationResultsPageRenderer
from great_expectations.render.view import DefaultJinjaPageView

from dpa_core.chain.checks import Check
from dpa_core.clock import iso
from dpa_tasks.validation.suite import Findings

_ROWS = 200
"""Of held windows, and of passed ones. The ledger has them all."""


def render_data_docs(model: str, checks: Sequence[Check], findings: Findings) -> str:
    latest = {
        check.verdict.window: (check, faults) for check, faults in zip(checks, findings.faults, strict=True)
    }
    windows = [
        {"start": iso(window), "limits": check.limits, "faults": faults}
        for window, (check, faults) in sorted(latest.items(), reverse=True)
    ]
    held = [window for window in windows if window["faults"]]
    passed = [window for window in windows if not window["faults"]]
    view = DefaultJinjaPageView(custom_views_directory=Path(__file__).with_name("views"))
    document = ValidationResultsPageRenderer().render(findings.result)
    page = view.render(
        document,
        "data_docs.j2",
        model=model,
        held=len(held),
        passed=len(passed),
        windows=held[:_ROWS] + passed[:_ROWS],
    )
    return str(page)
