"""Which registered versions stay."""

from collections.abc import Collection

import sqlalchemy as sa

from dpa_core.retention.thinning import thin
from dpa_core.store.schema.ledger import versions
from dpa_core.store.versions import Version
from dpa_core.workspace import Workspace


def listed_versions(workspace: Workspace, model: str) -> list[Version]:
    """Oldest first."""
    query = sa.select(versions.c.number).where(versions.c.model == model).order_by(versions.c.number)
    with workspace.database.read() as connection:
        numbers = connection.scalars(query).all()
    return [version for number in numbers if (version := workspace.versions(model).get(number))]


def unlist_versions(workspace: Workspace, model: str, champion: int | None, spared: Collection[int]) -> None:
    """`champion` is the registry's, which has its own reasons to keep `spared`. Hold the registry's lock."""
    settings, listed = workspace.settings.retention, listed_versions(workspace, model)
    move = workspace.versions(model).last_move()
    # An alias that is not where dpa left it is pinned as soon as a run notices.
    if not listed or (move and (move.pinned or move.target != champion)):
        return
    promoted = {version.number: version.head for version in listed if version.gate == "promoted"}
    kept = {*spared, listed[-1].number, *thin(promoted, settings.recent_versions, settings.version_days)}
    with workspace.database.write() as connection:
        connection.execute(versions.delete().where(versions.c.model == model, versions.c.number.not_in(kept)))
