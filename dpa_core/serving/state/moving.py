"""Taking an embedded serving state to Redis."""

import sqlite3
from collections.abc import Sequence
from contextlib import closing
from hashlib import sha256

from pydantic_core import to_json

from dpa_core import clock
from dpa_core.errors import DpaError, Unavailable
from dpa_core.serving.state.embedded.state import EmbeddedState
from dpa_core.serving.state.following import follow
from dpa_core.serving.state.interface import MARKS, Row, Transaction
from dpa_core.serving.state.journal import drain
from dpa_core.serving.state.keys import SECRETS
from dpa_core.serving.state.opening import open_shared
from dpa_core.serving.state.spend import COUNTS
from dpa_core.workspace import Workspace

_REPEATABLE_FOR = 365 * clock.DAY


def move_state(workspace: Workspace) -> bool:
    """Whether there was one. Its file is deleted last, and until then this is safe to repeat.

    Its waiting events are stored, so history and tombstones come from the event store. Its spend is added to
    any that Redis has, and its keys take the place of any others.
    """
    if not (old := EmbeddedState.find(workspace.home)):
        return False
    store, currency, now = workspace.events, workspace.settings.currency, clock.now()
    with closing(old):
        _keep_others_out(old)
        new = open_shared(workspace)
        new.mend()
        generation = new.generation
        drain(old, store, currency)
        for mark in (None, *MARKS):
            new.note_settled(mark, old.counted(mark, now), now)
        follow(new, workspace.described_events(), now)
        spend = old.spend_rows()
        if not new.saved.fact(moved := _name(spend)):  # or a Redis that was emptied since would get it twice
            for start in range(0, len(spend), new.rows_per_commit):
                new.commit(_add_spend, spend[start : start + new.rows_per_commit], now)
        drain(new, store, currency)  # which saves the spend in the ledger
        if new.generation != generation:
            raise Unavailable("Redis was restarted during the move. Nothing is lost. Run `dpa move` again.")
        new.saved.note(moved, str(now))
        for name in SECRETS:
            if secret := old.folder.read_secret(name):
                new.saved.note(name, secret)
    old.file.path.unlink()
    return True


def _keep_others_out(state: EmbeddedState) -> None:
    try:
        state.file.connection.executescript(
            "PRAGMA busy_timeout = 1000; PRAGMA locking_mode = EXCLUSIVE; BEGIN IMMEDIATE; COMMIT"
        )
    except sqlite3.OperationalError as error:
        raise DpaError(
            f"{state.file.path} is in use ({error}). Stop the ad server, and run `dpa move` again."
        ) from None


def _name(spend: Sequence[Row]) -> str:
    return f"moved {sha256(to_json(spend)).hexdigest()}"


def _add_spend(transaction: Transaction, rows: Sequence[Row], now: int) -> None:
    if transaction.is_first(_name(rows), now + _REPEATABLE_FOR, now):
        for row in rows:
            transaction.count([row[0]], [tuple(row[1:6])], dict(zip(COUNTS, row[6:], strict=True)))
