"""Drafting a run: where the chain resumes, what has arrived since, and each window's limits."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from dpa_core import clock
from dpa_core.chain.checks import Check, draw_checks, memory
from dpa_core.chain.planning import Arrival, due_at, floor_to, lay_steps, rebuild_from, with_releases
from dpa_core.chain.steps import Marks, Position, Step, Tally
from dpa_core.clock import iso
from dpa_core.models.recipe import Recipe
from dpa_core.store.decisions import Decision
from dpa_core.store.ledger import Head, Ledger
from dpa_core.store.runs import Plan, Request
from dpa_core.training.forks import Fork, Forks, first_change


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
        if self.plan.rebuild and not steps:  # a generation starts with a step, though it has nothing to learn
            steps = [Step(Marks(self.end, self.plan.batch))]
        return replace(self.plan, steps=tuple(steps))


@dataclass(frozen=True)
class Reader:
    """All that planning needs events for. This one reads them in this process."""

    recipe: Recipe[Any]
    ledger: Ledger

    def arrivals(self, head: Marks, end: int) -> list[Arrival]:
        return tally_arrivals(self.recipe.as_logged(), head, end)

    def first_change(self, start: int, end: int) -> int | None:
        return first_change(self.recipe, self.ledger, start, end)


def fingerprint(recipe: Recipe[Any]) -> str:
    return hashlib.sha256(json.dumps(recipe.meaning, sort_keys=True).encode()).hexdigest()[:12]


def draft_plan(
    reader: Reader, head: Head | None, request: Request, decisions: Mapping[int, Decision]
) -> Draft:
    """`head` must have been read before the recipe was made, so that the marks never move back."""
    recipe, ledger = reader.recipe, reader.ledger
    end = floor_to(min(request.until, clock.now() - recipe.wait), recipe.width)
    first = recipe.first_time()
    if head:
        end = max(end, ledger.reach() or end)
        first = first if first is not None and first < end else head.position.start  # all was withdrawn
    if first is None or first >= end:
        return Draft(Plan(recipe.batch, 0, None))

    start = Position.at_start(floor_to(first, recipe.width))
    # Validation judges what was logged: a catalog that comes or goes is no fault of a window.
    logged = recipe.as_logged()
    scratch = Head(
        head.generation + 1 if head else 1, start, fingerprint(recipe), logged_fingerprint=fingerprint(logged)
    )
    forks = Forks(recipe, ledger, scratch, recipe.store.retractions())
    fork, review = Fork(scratch), request.review_from
    if head:
        changed = None if review is None else reader.first_change(review, request.until)
        fork = forks.required(head, request, changed)
    if first < fork.parent.position.start and forks.is_whole(Fork(scratch)):
        fork = Fork(
            scratch, f"there are now events from before {iso(fork.parent.position.start)}, where it started"
        )
    arrivals = reader.arrivals(fork.parent.position.marks, end)
    while (window := rebuild_from(arrivals)) is not None:
        earlier = forks.before(window, fork.reason or f"events from {iso(window)} on have come late, in bulk")
        if not forks.is_whole(earlier):
            break  # they train as late events, which costs less than what was deleted
        fork, arrivals = earlier, reader.arrivals(earlier.parent.position.marks, end)

    parent = replace(fork.parent, revision=recipe.revision, logged_fingerprint=scratch.logged_fingerprint)
    accepted = [
        window for window in parent.position.held if window in decisions and not decisions[window].faults
    ]
    arrivals = with_releases(arrivals, accepted, min(parent.position.marks.end + recipe.width, end))
    settings = recipe.settings.validation
    earliest = min((arrival.window for arrival in arrivals), default=None)
    known = [] if earliest is None else ledger.verdicts(parent, earliest - memory(settings))
    checks = tuple(draw_checks(arrivals, known, settings, recipe.counted, partial(ruling, decisions)))
    plan = Plan(recipe.batch, head.step_id if head else 0, parent, rebuild=fork.reason)
    return Draft(replace(plan, catalog_version=recipe.store.catalog_version), end, checks)


def ruling(decisions: Mapping[int, Decision], arrival: Arrival) -> tuple[str, ...] | None:
    decision = decisions.get(arrival.window)
    if decision is None or (arrival.step_end <= decision.spares_until and not arrival.late):
        return None
    return decision.faults


def tally_arrivals(recipe: Recipe[Any], head: Marks, end: int) -> list[Arrival]:
    """Exact counts by step and window, in that order."""
    return total_arrivals(recipe, head, end, count_arrivals(recipe, head, end))


def count_arrivals(recipe: Recipe[Any], head: Marks, end: int) -> list[pl.DataFrame]:
    """Parts that add up."""
    columns = recipe.logged_columns
    return [_count_runs(chunk, columns, recipe.width) for chunk in recipe.arrivals(head, end) if len(chunk)]


def total_arrivals(recipe: Recipe[Any], head: Marks, end: int, parts: list[pl.DataFrame]) -> list[Arrival]:
    if not parts:
        return []
    columns = recipe.logged_columns
    totals = pl.concat(parts).group_by("time", "window").sum()
    due = due_at(totals["time"].to_numpy(), head, Marks(end, recipe.batch), recipe.width)
    arrivals: dict[tuple[int, int], Arrival] = {}
    for time, window, trials, positives, *lacking, due_end in (
        totals.with_columns(due=due).sort("due", "window", "time").iter_rows()
    ):
        tally = Tally(
            trials, positives, {name: count for name, count in zip(columns, lacking, strict=True) if count}
        )
        is_late = time < head.end
        known = arrivals.get((due_end, window), Arrival(due_end, window, Tally(), Tally(), time * is_late))
        late = known.late + tally if is_late else known.late
        arrivals[due_end, window] = replace(known, tally=known.tally + tally, late=late)
    return list(arrivals.values())


def _count_runs(examples: pl.DataFrame, columns: Sequence[str], width: int) -> pl.DataFrame:
    """Neighbours mostly share their home `window` and that of their `time`, and are counted together."""
    times, windows = examples["_time"].to_numpy() // width, examples["_window"].to_numpy()
    starts = np.flatnonzero(np.append(True, (times[1:] != times[:-1]) | (windows[1:] != windows[:-1])))
    lacking = [
        examples[name].is_null() & examples["_trial"] if name in examples else None for name in columns
    ]
    counts = {
        f"count_{number}": np.add.reduceat(marks.to_numpy(), starts, dtype=np.int64)
        if marks is not None and marks.any()
        else np.zeros_like(starts)
        for number, marks in enumerate([examples["_trial"], examples["_positive"], *lacking])
    }
    return pl.DataFrame({"time": times[starts] * width, "window": windows[starts], **counts})
