"""Which checkpoints stay. A rebuild that finds none where it would start goes back to an earlier one."""

from collections.abc import Mapping

import sqlalchemy as sa

from dpa_core.retention.claims import read_claims
from dpa_core.retention.files import ABANDONED_AFTER, older_than
from dpa_core.retention.thinning import thin
from dpa_core.store.ledger import Head
from dpa_core.store.records import from_json
from dpa_core.store.schema.ledger import steps
from dpa_core.training.forks import has_its_past
from dpa_core.workspace import RECIPES, Workspace

_CHECKPOINT = steps.c.head["checkpoint"].as_string()


def drop_checkpoints(workspace: Workspace, model: str) -> int:
    """Returns how many folders went. Hold the model's training lock."""
    settings, own = workspace.settings.retention, steps.c.model == model
    query = sa.select(steps.c.head, steps.c.abandoned_by).where(own, _CHECKPOINT.is_not(None))
    with workspace.database.read() as connection:
        rows = connection.execute(query.order_by(steps.c.id)).all()
    live = {row.head["checkpoint"]: from_json(Head, row.head) for row in rows if row.abandoned_by is None}
    kept = {claim.head.checkpoint for claim in read_claims(workspace, model) if claim.head.checkpoint}
    if model in RECIPES:  # a refit never resumes from one
        kept |= thin(live, settings.recent_checkpoints, settings.checkpoint_days)
        kept.update(_first_past_horizon(workspace, model, live))
    dropped = {row.head["checkpoint"] for row in rows} - kept
    stored = workspace.files.walk(f"checkpoints/{model}")
    with workspace.database.write() as connection:  # which confirms that the lock was held until now
        unlist = steps.update().where(own, _CHECKPOINT.in_(dropped)).values(head=None)
        connection.execute(unlist)

    folders = {file.name: "/".join(file.name.split("/")[:3]) for file in stored if file.name.count("/") > 2}
    recent = {folders[name] for name in folders.keys() - older_than(stored, ABANDONED_AFTER)}
    doomed = set(folders.values()) - (recent - dropped) - kept
    for folder in doomed:
        workspace.files.delete_folder(folder)
    return len(doomed)


def _first_past_horizon(workspace: Workspace, model: str, live: Mapping[str, Head]) -> list[str]:
    """Once events are deleted, no rebuild can start from scratch: this is as far back as one can go."""
    recipe = workspace.recipe(model)
    return [name for name, head in live.items() if recipe.horizon and has_its_past(recipe, head)][:1]
