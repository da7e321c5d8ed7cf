"""The Redis that ad servers share."""

from collections.abc import Iterator

from dpa_core.serving.state.opening import find_state, open_shared
from dpa_core.workspace import Workspace
from dpa_tasks.doctor.findings import Finding

_NEARLY_FULL = 0.8


def check_redis(workspace: Workspace) -> Iterator[Finding]:
    find_state(workspace)  # which refuses settings that would part the workspace from its spend
    if not workspace.settings.stores.redis:
        return
    state = open_shared(workspace)
    with state.link.reaching() as client:
        info = client.info()
    name, used, most = state.link.name, info["used_memory"], info["maxmemory"]
    waiting = f"{state.waiting():,} events wait in it"
    yield Finding("stores", "ok", f"{name} answers. It uses {used / 2**20:,.0f} MiB, and {waiting}.")
    if info["role"] != "master":
        yield Finding("stores", "problem", f"{name} is a replica.", "Name the primary in stores.redis.")
    if info["maxmemory_policy"] != "noeviction":
        message = f"{name} may evict keys, and each time budgeted campaigns stop until it is restored."
        yield Finding("stores", "problem", message, "Set maxmemory-policy to noeviction.")
    if most and used > _NEARLY_FULL * most:
        message = f"{name} is {used / most:.0%} full. Once it is full, budgeted campaigns stop."
        yield Finding("stores", "warning", message, "Raise maxmemory.")
    if not info["aof_enabled"]:
        message = f"{name} keeps no log, so after a restart much must be copied to it again."
        yield Finding("stores", "warning", message, "Set appendonly to yes.")
