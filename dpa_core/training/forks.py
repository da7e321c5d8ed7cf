"""Where a run resumes: at the chain's head or, when its past has changed, at a checkpoint before that."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import polars as pl

from dpa_core.clock import iso
from dpa_core.errors import DpaError
from dpa_core.models.recipe import Recipe
from dpa_core.models.refit import AnyRefit
from dpa_core.store.events import Selection
from dpa_core.store.ledger import Head, Ledger
from dpa_core.store.links import MAX_SKEW
from dpa_core.store.revisions import Retraction
from dpa_core.store.runs import Request


@dataclass(frozen=True)
class Fork:
    parent: Head
    reason: str | None = None
    """Why it is a rebuild; None at the head."""


def first_taint(
    recipe: Recipe[Any] | AnyRefit, head: Head, retractions: Iterable[Retraction]
) -> Retraction | None:
    """A retraction of events that this state may have learned from."""
    marks = head.position.marks
    return next(
        (
            retraction
            for retraction in retractions
            if retraction.revision > head.revision
            and retraction.batch <= marks.batch
            and retraction.first_time - _lead(recipe, retraction) < marks.end
            and not retraction.kinds.isdisjoint(recipe.inputs)
        ),
        None,
    )


def _lead(recipe: Recipe[Any] | AnyRefit, retraction: Retraction) -> int:
    """How long before their own time the batch's events can reach a step."""
    lead = recipe.lead if isinstance(recipe, Recipe) else 0
    if "impressions" not in retraction.kinds:
        return lead + recipe.wait
    # A click may be stamped before its impression.
    return lead + (0 if "impressions" in recipe.kinds else MAX_SKEW)


def is_tainted(recipe: Recipe[Any] | AnyRefit, head: Head) -> bool:
    return first_taint(recipe, head, recipe.store.retractions(head.revision)) is not None


def has_its_past(recipe: Recipe[Any], head: Head) -> bool:
    """Whether retention has left all that training on from here would look back on."""
    return head.position.marks.end - recipe.look_back >= recipe.horizon


@dataclass(frozen=True)
class Forks:
    recipe: Recipe[Any]
    ledger: Ledger
    scratch: Head
    """The next generation, with nothing learned."""
    retractions: list[Retraction]

    def required(self, head: Head, request: Request, changed: int | None = None) -> Fork:
        """The earliest rebuild that the settings, a retraction or the request calls for.

        `changed` is the `first_change` in the range that the request would have reviewed.
        """
        forks = []
        if head.fingerprint != self.scratch.fingerprint:
            if (head.logged_fingerprint or head.fingerprint) == self.scratch.logged_fingerprint:
                # From whatever events are kept: a merchant's file must never stop the training.
                return Fork(self.scratch, "catalogs or campaigns have changed its features or product ids")
            forks.append(Fork(self.scratch, "its features or vector sizes have changed"))
        if taint := first_taint(self.recipe, head, self.retractions):
            forks.append(self.before(head.position.marks.end, f"batch {taint.batch} was retracted"))
        if request.restate_from is not None and request.restate_from < head.position.marks.end:
            forks.append(
                self.before(
                    request.restate_from, f"a restatement from {iso(request.restate_from)} was asked for"
                )
            )
        if changed:
            forks.append(
                self.before(changed, f"the data from {iso(changed)} has changed since it was trained")
            )
        fork = min(forks, key=lambda fork: fork.parent.step_id, default=Fork(head))
        if fork.reason and not (self.is_whole(fork) or request.partial_history):
            raise DpaError(
                f"The {self.recipe.name} model must be rebuilt, as {fork.reason}, but retention has deleted "
                f"events before {iso(self.recipe.horizon)} that the rebuild needs. Nothing was changed. "
                f"To rebuild from the events that are kept: dpa run {self.recipe.name} --partial-history"
            )
        return fork

    def before(self, time: int, reason: str) -> Fork:
        """At the last checkpoint that ends by then and owes nothing to a retracted batch."""
        clean = (
            head for head in self.ledger.heads(time) if not first_taint(self.recipe, head, self.retractions)
        )
        parent = next(clean, self.scratch)
        return Fork(replace(parent, generation=self.scratch.generation), reason)

    def is_whole(self, fork: Fork) -> bool:
        """Whether every event that it would read again is still kept."""
        return not self.recipe.horizon or (fork.parent.step_id > 0 and has_its_past(self.recipe, fork.parent))


def first_change(recipe: Recipe[Any], ledger: Ledger, start: int, end: int) -> int | None:
    """The first trained time in the range with events that its step did not see as they are now."""
    redescribed_since = cache(recipe.store.redescribed_since)
    for marks, version in ledger.marks_over(start, end):
        passed = Selection(marks.batch, start, min(marks.end, end))
        if recipe.reads_descriptions and _has_events(recipe, passed, redescribed_since(version)):
            return start
        for kind in recipe.inputs if marks.batch < recipe.batch else ():
            last = min(marks.end, end) + (recipe.wait if kind == "clicks" else 0)
            unseen = Selection(recipe.batch, start, last, marks.batch)
            if any(chunk.height for chunk in recipe.store.scan(kind, [], unseen, ordered=False)):
                return start
        start = marks.end
    return None


def _has_events(recipe: Recipe[Any], selection: Selection, since: Mapping[str, int]) -> bool:
    """Of those advertisers, each from its own time."""
    if not since or min(since.values()) >= (selection.end or 0):
        return False
    first = pl.col("advertiser_id").replace_strict(since, default=None, return_dtype=pl.Int64)
    return any(
        chunk.select((pl.col("timestamp") >= first).any()).item()
        for kind in recipe.inputs
        for chunk in recipe.store.scan(kind, ["advertiser_id"], selection, ordered=False)
    )
