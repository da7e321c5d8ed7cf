"""What the ads delivered and cost, and how the buckets of an experiment compare."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from dpa_core.reporting.report import Report, build_report

__all__ = ["Report", "build_report"]


def __getattr__(name: str) -> object:
    """Imported at first use: a report needs the workspace, whose settings need this package."""
    if name in __all__:
        from dpa_core.reporting import report

        return getattr(report, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
