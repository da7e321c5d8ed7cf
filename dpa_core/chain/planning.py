"""From what has arrived to the steps that learn it, and when a chain must be rebuilt instead."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby

from dpa_core.chain.steps import Integers, Marks, Step, Tally, Verdict

# Fewer late examples than both of these cannot move a model far, in whatever order it meets them.
BULK_TRIALS = 100
BULK_POSITIVES = 10


@dataclass(frozen=True)
class Arrival:
    """Examples of one home window that fall due in one step."""

    step_end: int
    window: int
    tally: Tally
    late: Tally
    """Those of them that are stamped before the chain's head."""
    late_from: int = 0
    """The window in which the first of those was due."""


def floor_to(time: int, width: int) -> int:
    return time - time % width


def due_at(time: Integers, head: Marks, target: Marks, width: int) -> Integers:
    """The end of the step that each example falls due in: its own window's, or if late the next one's."""
    return (time // width * width + width).clip(head.end + width, target.end)


def lay_steps(head: Marks, target: Marks, width: int, verdicts: Iterable[tuple[int, Verdict]]) -> list[Step]:
    """Steps from head to target, given each verdict with its step's end, in order."""
    steps = []
    reached = head.end
    for end, group in groupby(verdicts, key=lambda pair: pair[0]):
        if end - width > reached:
            steps.append(Step(Marks(end - width, target.batch)))
        steps.append(Step(Marks(end, target.batch), tuple(verdict for _, verdict in group)))
        reached = end
    if target.end > reached:
        steps.append(Step(target))
    return steps


def with_releases(arrivals: Sequence[Arrival], windows: Iterable[int], step_end: int) -> list[Arrival]:
    """Has that step look at these held windows again, though nothing new has reached them."""
    by_place = {(step_end, window): Arrival(step_end, window, Tally(), Tally()) for window in windows}
    by_place |= {(arrival.step_end, arrival.window): arrival for arrival in arrivals}
    return [by_place[place] for place in sorted(by_place)]


def rebuild_from(arrivals: Sequence[Arrival]) -> int | None:
    """The earliest window with late examples, if they are too many to ride along with the next one.

    Stragglers are diluted by the traffic around them. An imported history is not: it would be learned
    out of order, and late clicks or conversions alone would be a block of one class.
    """
    late = [arrival for arrival in arrivals if arrival.late]
    if not late:
        return None
    behind = sum((arrival.late for arrival in late), Tally())
    step = sum((arrival.tally for arrival in arrivals if arrival.step_end == late[0].step_end), Tally())
    many_trials = behind.trials >= BULK_TRIALS and 2 * behind.trials > step.trials
    many_positives = behind.positives >= BULK_POSITIVES and 2 * behind.positives > step.positives
    return min(arrival.late_from for arrival in late) if many_trials or many_positives else None
