"""The `champion` alias: our own moves, rollbacks, and moves that a person makes in MLflow."""

import logging

from dpa_core.errors import DpaError
from dpa_core.store.versions import Move, Version
from dpa_core.training.forks import is_tainted
from dpa_core.training.rewinding import rewind
from dpa_core.workspace import Workspace
from dpa_tasks.registry.tracking import CHAMPION, Tracking, reaching_mlflow, registered_name

logger = logging.getLogger(__name__)

_BY_HAND = "someone in MLflow"


def reconcile(tracking: Tracking, model: str) -> Move | None:
    """Makes the ledger and the registry agree, and returns the move in force. Needs the registry's lock."""
    versions = tracking.workspace.versions(model)
    tracking.check_registry(model)
    versions.bind(tracking.registry_id(model))
    move, current = versions.last_move(), tracking.champion(model)
    if move and not move.done and current in (move.source, move.target):
        _complete(tracking, model, move)
    elif current != (expected := move.target if move else None):
        logger.warning(
            "%s: `champion` was moved by hand, and stays there until `dpa release %s`", model, model
        )
        _complete(tracking, model, versions.intend_move(expected, current, _BY_HAND, pinned=True))
    return versions.last_move()


def move_alias(tracking: Tracking, model: str, source: int | None, target: int) -> None:
    _complete(tracking, model, tracking.workspace.versions(model).intend_move(source, target, "the gate"))


@reaching_mlflow()
def roll_back(workspace: Workspace, model: str, to: int | None, by: str) -> int:
    """Moves `champion` to that version, or else the champion before, pins it and rewinds training."""
    with workspace.database.lock(f"registry-{model}"):
        tracking = Tracking.connect(workspace)
        move = reconcile(tracking, model)
        current = move.target if move else None
        target = _rollback_target(tracking, model, current, to)
        _complete(
            tracking, model, workspace.versions(model).intend_move(current, target.number, by, pinned=True)
        )
    return target.number


@reaching_mlflow()
def release(workspace: Workspace, model: str, by: str, new_registry: bool = False) -> bool:
    """Lets the gate move `champion` again. False if it was not pinned."""
    with workspace.database.lock(f"registry-{model}"):
        tracking, versions = Tracking.connect(workspace), workspace.versions(model)
        if new_registry:
            versions.bind(tracking.registry_id(model))
        move = reconcile(tracking, model)
        if not (move and move.pinned):
            return False
        if (newest := versions.newest()) and newest.gate == "passed over":
            versions.rule(newest.number, None, None)
        versions.finish_move(versions.intend_move(move.target, move.target, by))
    return True


def _rollback_target(tracking: Tracking, model: str, current: int | None, to: int | None) -> Version:
    workspace, name = tracking.workspace, registered_name(model)
    versions = workspace.versions(model)
    target = versions.get(to) if to else versions.promoted_before(current)
    while target and is_tainted(workspace.model(model), target.head):
        if to:
            raise DpaError(f"Version {to} learned from a batch that is retracted. Name another with --to.")
        target = versions.promoted_before(target.number)
    if target is None or not tracking.has_version(model, target.number):
        missing = f"version {to} is" if to else "earlier champion is"
        raise DpaError(f"No {missing} kept for {name}. Name one from the MLflow registry with --to.")
    if current and target.number > current:
        raise DpaError(
            f"Version {to} is newer than the champion, version {current}. To go forward, accept the held "
            f"windows (`dpa held accept {model} --all`) and `dpa release {model}`."
        )
    if not workspace.files.has_folder(target.head.checkpoint):
        raise DpaError(
            f"The checkpoint of version {target.number} is gone, so training cannot go back to it."
        )
    return target


def _complete(tracking: Tracking, model: str, move: Move) -> None:
    """Every part can be repeated, so a crash leaves the move for the next run to finish."""
    workspace, versions = tracking.workspace, tracking.workspace.versions(model)
    if move.target and move.target != tracking.champion(model):
        tracking.client.set_registered_model_alias(registered_name(model), CHAMPION, str(move.target))
    target = versions.get(move.target) if move.target else None
    if move.pinned and target:
        last_champion = versions.promoted_before(None)
        if target.number <= (move.source or (last_champion.number if last_champion else 0)):
            rewind(workspace, model, target, move.by)
            versions.mark_rolled_back(after=target.number)
        versions.rule(target.number, "promoted", f"{move.by} chose it")
    versions.finish_move(move)
