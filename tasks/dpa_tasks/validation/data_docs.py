"""Data Docs as one page, in a frame of our own: Great Expectations' loads scripts from outside hosts."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from uuid import uuid4

from dpa_core.chain.checks import Limit
from dpa_core.store.files import FileStore
from dpa_tasks.validation.gx import DefaultJinjaPageView, ValidationResultsPageRenderer
from dpa_tasks.validation.suite import Findings

_VIEW = DefaultJinjaPageView(custom_views_directory=Path(__file__).with_name("views"))
"""Shared, as it keeps its templates compiled."""
_ROWS = 200
"""Of rows with faults, and of those without."""


@dataclass(frozen=True)
class Row:
    """A window, or an advertiser's share of a feed."""

    name: str
    limits: tuple[Limit, ...]
    faults: tuple[str, ...]


def write_data_docs(
    files: FileStore, subject: str, template: str, rows: Sequence[Row], findings: Findings, **texts: str
) -> str:
    """Returns the page's name."""
    held, passed = [row for row in rows if row.faults], [row for row in rows if not row.faults]
    page = _VIEW.render(
        ValidationResultsPageRenderer().render(findings.result),
        template,
        subject=subject,
        held=len(held),
        passed=len(passed),
        rows=held[:_ROWS] + passed[:_ROWS],
        **texts,
    )
    name = f"data_docs/{subject}/{uuid4().hex}.html"
    with files.create(name) as file:
        file.write(str(page).encode(errors="replace"))
    return name
