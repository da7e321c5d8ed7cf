"""Which serving state a workspace has, and the mistakes of settings that would forget its spend."""

from contextlib import closing
from typing import TYPE_CHECKING

from dpa_core.errors import DpaError
from dpa_core.extras import needing_extra
from dpa_core.serving.state.embedded.state import EmbeddedState
from dpa_core.serving.state.interface import State
from dpa_core.serving.state.shared.saved import Saved
from dpa_core.workspace import Workspace

if TYPE_CHECKING:
    from dpa_core.serving.state.shared.state import SharedState


def open_state(workspace: Workspace) -> State:
    """It does not reach for Redis, so a server can start without it."""
    return find_state(workspace) or EmbeddedState(workspace.home)


def find_state(workspace: Workspace) -> State | None:
    """None for an embedded one where the ad server has never run."""
    if workspace.settings.stores.redis is None:
        if Saved(workspace.database).has_spend():
            raise DpaError(
                "This workspace keeps its spend in Redis, and stores.redis is not set here. Set it in "
                "dpa.toml or as DPA_STORES__REDIS. A new, empty Redis will do."
            )
        return EmbeddedState.find(workspace.home)
    if embedded := EmbeddedState.find(workspace.home):
        with closing(embedded):
            if embedded.holds_data():
                raise DpaError(
                    f"{embedded.file.path} holds spend or history, and stores.redis is set. Stop the ad "
                    "server, and run `dpa move` to take them there."
                )
    return open_shared(workspace)


def open_shared(workspace: Workspace) -> "SharedState":
    with needing_extra("redis", "stores.redis"):
        from dpa_core.serving.state.shared.state import SharedState

    return SharedState(workspace)
