"""The domain of dynamic product ads, as a library."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from dpa_core.offset.estimator import OffsetClassifier

__all__ = ["OffsetClassifier"]


def __getattr__(name: str) -> object:
    """Imports scikit-learn only for those who ask for the estimator."""
    if name == "OffsetClassifier":
        from dpa_core.offset.estimator import OffsetClassifier

        return OffsetClassifier
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
