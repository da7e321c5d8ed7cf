import pytest

from dpa_core.serving.state.opening import open_state
from tests import marketplace
from tests.ad_server import InProcess, copy_champions
from tests.serving_state import with_redis


@pytest.fixture
def market(workspace, request):
    if getattr(request, "param", None) == "redis":
        workspace = with_redis(workspace, request.getfixturevalue("redis_server").url)
        open_state(workspace).mend()  # as the keeper would
    copy_champions(marketplace.fill(workspace), marketplace.champions())
    return workspace


@pytest.fixture
def server(market):
    with InProcess(market) as client:
        yield client
