"""Great Expectations, loaded with pyspark out of its sight. It is given pandas tables alone.

If it finds pyspark it imports Spark Connect, which takes time, warns about pandas, and under `python -c`
takes the program for one of its own doctests and ends it, with status 0.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

__all__ = [
    "DefaultJinjaPageView",
    "ExpectColumnPairValuesAToBeGreaterThanB",
    "ExpectationSuite",
    "ExpectationSuiteValidationResult",
    "ProgressBarsConfig",
    "ValidationResultsPageRenderer",
    "get_context",
]


@contextmanager
def _hidden(package: str) -> Iterator[None]:
    loaded = {name: module for name, module in sys.modules.copy().items() if name.split(".")[0] == package}
    sys.modules.update(dict.fromkeys([package, *loaded]))  # type: ignore[arg-type]  # None fails an import
    try:
        yield
    finally:
        del sys.modules[package]
        sys.modules.update(loaded)


with _hidden("pyspark"):
    from great_expectations import ExpectationSuite, get_context
    from great_expectations.core import ExpectationSuiteValidationResult
    from great_expectations.data_context.types.base import ProgressBarsConfig
    from great_expectations.expectations import ExpectColumnPairValuesAToBeGreaterThanB
    from great_expectations.render.renderer import ValidationResultsPageRenderer
    from great_expectations.render.view import DefaultJinjaPageView
