"""The optional parts of the package."""

from collections.abc import Iterator
from contextlib import contextmanager

from dpa_core.errors import DpaError


@contextmanager
def needing_extra(extra: str, setting: str) -> Iterator[None]:
    """Around the import of a module that needs it."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise DpaError(
            f"{setting} needs {error.name}. Install dpa with its extra `{extra}`, as in "
            f"`pip install '.[{extra}]'` from the checkout."
        ) from None
