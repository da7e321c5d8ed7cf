import pytest

from dpa_core import clock
from tests.scenario import T0


@pytest.fixture
def set_clock(monkeypatch):
    return lambda time: monkeypatch.setattr(clock, "now", lambda: T0 + time)
