"""Drafting a run: where the chain resumes, what has arrived since, and each window's limits."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import polars as pl

from dpa_core.chain.checks import Check, draw_checks, memory
from dpa_core.chain.planning import Arrival, due_at, floor_to, lay_steps, rebuild_from
from dpa_core.chain.steps import Marks, Position, Tally
from dpa_core.clock import iso
from dpa_core.models.recipe import Recipe
from dpa_core.store.ledger import Head, Ledger
from dpa_core.store.runs import Plan, Request


@dataclass(frozen=True)
class Draft:
    """A plan that awaits its verdicts."""

    plan: Plan
    end: int = 0
    checks: tuple[Check, ...] = ()

    def judged(self, faults: Sequence[tuple[str, ...]], width: int) -> Plan:
        if self.plan.parent is None:
            return self.plan
        verdicts = [
            (check.step_end, replace(check.verdict, faults=found))
            for check, found in zip(self.checks, faults, strict=True)
        ]
        steps = lay_steps(self.plan.parent.position.marks, Marks(self.end, self.plan.batch), width, verdicts)
        return replace(self.plan, steps=tuple(steps))


def fingerprint(recipe: Recipe[Any]) -> str:
    meaning = [asdict(recipe.features), recipe.settings.offset.structure(), recipe.wait]
    return hashlib.sha256(json.dumps(meaning, sort_keys=True).encode()).hexdigest()[:12]


def draft_plan(recipe: Recipe[Any], ledger: Ledger, head: Head | None, request: Request, now: int) -> Draft:
    """`head` must have been read before the recipe's batch, so that the batch mark never moves back."""
    end = floor_to(min(request.until, now - recipe.wait), recipe.width)
    first = recipe.first_time()
    if head:
        end = max(end, ledger.reach() or end)
    if first is None or first >= end:
        return Draft(Plan(recipe.batch, head.step_id if head else 0, None))

    generation = head.generation if head else 0
    scratch = Head(generation + 1, Position.at_start(floor_to(first, recipe.width)), fingerprint(recipe))

    def before(time: int) -> Head:
        return replace(ledger.head(until=time) or scratch, generation=generation + 1)

    parent, rebuild = head or scratch, None
    if head and head.fingerprint != scratch.fingerprint:
        parent, rebuild = scratch, "its features or vector sizes have changed"
    elif head and first < head.position.start:
        parent, rebuild = (
            scratch,
            f"there are now events from before {iso(head.position.start)}, where it started",
        )
    elif head and request.restate_from is not None and request.restate_from < head.position.marks.end:
        parent, rebuild = (
            before(request.restate_from),
            f"a restatement from {iso(request.restate_from)} was asked for",
        )

    arrivals = _tally(recipe, parent.position.marks, end)
    while (window := rebuild_from(arrivals)) is not None:
        parent, rebuild = before(window), rebuild or f"events from {iso(window)} on have come late, in bulk"
        arrivals = _tally(recipe, parent.position.marks, end)

    settings = recipe.settings.validation
    earliest = min((arrival.window for arrival in arrivals), default=None)
    known = [] if earliest is None else ledger.verdicts(parent, earliest - memory(settings))
    checks = tuple(draw_checks(arrivals, known, settings, recipe.counted))
    return Draft(Plan(recipe.batch, head.step_id if head else 0, parent, rebuild=rebuild), end, checks)


def _tally(recipe: Recipe[Any], head: Marks, end: int) -> list[Arrival]:
    """Exact counts by step and window, in that order."""
    columns = recipe.logged_columns
    by, parts = ["_due", "_window", "_late"], []
    for chunk in recipe.arrivals(head, end):
        due = due_at(chunk["_time"].to_numpy(), head, Marks(end, recipe.batch), recipe.width)
        missing = [
            (pl.col(name).is_null() & pl.col("_trial")) if name in chunk else pl.lit(False)
            for name in columns
        ]
        counts = chunk.with_columns(_due=pl.Series(due), _late=pl.col("_time") < head.end).select(
            *by, "_trial", "_positive", *(flag.alias(f"_{index}") for index, flag in enumerate(missing))
        )
        parts.append(counts.group_by(by).agg(pl.all().cast(pl.Int64).sum()))
    if not parts:
        return []
    totals = pl.concat(parts).group_by(by).sum().sort(by)
    arrivals: dict[tuple[int, int], Arrival] = {}
    for due_end, window, late, trials, positives, *lacking in totals.iter_rows():
        tally = Tally(
            trials, positives, {name: count for name, count in zip(columns, lacking, strict=True) if count}
        )
        known = arrivals.get((due_end, window), Arrival(due_end, window, Tally(), Tally()))
        arrivals[due_end, window] = Arrival(
            due_end, window, known.tally + tally, tally if late else known.late
        )
    return list(arrivals.values())
