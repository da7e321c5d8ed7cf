"""Changing this process's environment."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

Variables = dict[str, str | None]
"""None unsets one, so that a connection's credentials are never mixed with the machine's."""


def set_variables(variables: Variables) -> None:
    for name, value in variables.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value


@contextmanager
def having(variables: Variables) -> Iterator[None]:
    """Only for the block, as Airflow's callbacks and listeners run in a task's process too."""
    before = {name: os.environ.get(name) for name in variables}
    set_variables(variables)
    try:
        yield
    finally:
        set_variables(before)
