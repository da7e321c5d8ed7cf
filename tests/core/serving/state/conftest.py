"""A test that takes `state` or `new_state` is part of the contract, and runs on both back ends."""

from uuid import uuid4

import pytest

from dpa_core.serving.state.embedded.state import EmbeddedState
from dpa_core.serving.state.opening import open_state
from dpa_core.workspace import Workspace
from tests.serving_state import unsynced, with_redis


@pytest.fixture(scope="session", params=["embedded", "redis"])
def redis_url(request):
    return request.getfixturevalue("redis_server").url if request.param == "redis" else None


@pytest.fixture
def state(workspace, redis_url):
    if not redis_url:
        return unsynced(open_state(workspace))
    (state := open_state(with_redis(workspace, redis_url))).mend()
    return state


@pytest.fixture(scope="session")
def new_state(redis_url, tmp_path_factory):
    """Gives an empty one for each example of a property test. None of them may be drained."""
    if not redis_url:
        return lambda: unsynced(EmbeddedState(tmp_path_factory.mktemp("state")))
    state = open_state(with_redis(Workspace.create(tmp_path_factory.mktemp("state")), redis_url))

    def emptied():
        state.link.prefix = f"{uuid4().hex}:"
        state.mend()
        return state

    return emptied
