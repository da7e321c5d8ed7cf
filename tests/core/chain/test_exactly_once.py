"""The pure state machine, driven by arbitrary arrivals, verdicts and run times."""

from collections import Counter, defaultdict

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from dpa_core.chain.planning import Arrival, due_at, lay_steps, rebuild_from
from dpa_core.chain.steps import Marks, Position, Tally, Verdict
from dpa_core.chain.stretches import cut_stretches
from dpa_core.clock import DAY, HOUR

WIDTH = 6 * HOUR

# An example falls due up to three windows after its home, as a slow click does.
examples = st.lists(
    st.tuples(st.integers(0, 11), st.integers(0, 3), st.integers(0, 1), st.integers(1, 4)), max_size=40
)
runs = st.lists(st.tuples(st.integers(0, 16), st.integers(0, 2)), max_size=8)
failures = st.sets(st.tuples(st.integers(0, 11), st.integers(1, 16)), max_size=60)


def drive(drawn, runs, failing):
    """Returns the end of the step in which each example was learned, each time that it was."""
    home, delay, inside, batch = np.array(drawn, np.int64).reshape(-1, 4).T
    window, time = home * WIDTH, (home + delay) * WIDTH + inside * (WIDTH - 1)
    position, learned = Position.at_start(0), defaultdict(list)
    for until, newer in runs:
        head = position.marks
        target = Marks(max(until * WIDTH, head.end), head.batch + newer)
        new = target.cover(time, batch) & ~head.cover(time, batch)
        counts = Counter(
            zip(due_at(time, head, target, WIDTH)[new].tolist(), window[new].tolist(), strict=True)
        )
        verdicts = [
            (
                end,
                Verdict(
                    start,
                    Tally(count),
                    Tally(count),
                    0,
                    ("bad",) * ((start // WIDTH, end // WIDTH) in failing),
                ),
            )
            for (end, start), count in sorted(counts.items())
        ]
        for stretch in cut_stretches(position, lay_steps(head, target, WIDTH, verdicts), 15 * DAY):
            steps = stretch.step_of(time, batch, window)
            assert (steps >= 0).sum() == stretch.lesson.trials
            for example in np.flatnonzero(steps >= 0):
                learned[example].append(stretch.steps[steps[example]].marks.end)
            position = stretch.after
    return learned, position, (time, batch, window)


@settings(max_examples=300)
@given(examples, runs, failures)
def test_each_example_is_learned_once_or_is_held(drawn, runs, failing):
    learned, position, (_, _, window) = drive(drawn, [*runs, (16, 4)], failing)

    assert all(len(steps) == 1 for steps in learned.values())
    unlearned = Counter(int(window[example]) for example in range(len(drawn)) if example not in learned)
    assert unlearned == {start: hold.waiting.trials for start, hold in position.held.items()}


@given(examples, st.lists(st.integers(0, 16), max_size=8), failures)
def test_one_catch_up_makes_the_steps_of_many_runs(drawn, untils, failing):
    drawn_first = [(home, delay, inside, 0) for home, delay, inside, _ in drawn]
    many, many_position, _ = drive(drawn_first, [*((until, 0) for until in untils), (16, 0)], failing)
    one, one_position, _ = drive(drawn_first, [(16, 0)], failing)

    assert many == one
    assert many_position == one_position


def test_an_event_on_a_boundary_is_in_the_later_window_and_a_late_one_in_the_next():
    learned, *_ = drive([(1, 0, 0, 1), (0, 0, 1, 1), (0, 0, 0, 2)], [(2, 1), (9, 1)], set())

    assert learned == {0: [2 * WIDTH], 1: [WIDTH], 2: [3 * WIDTH]}


def test_a_stretch_of_empty_windows_is_one_step():
    verdict = Verdict(500 * WIDTH, Tally(1), Tally(1), 0)

    steps = lay_steps(Marks(0, 0), Marks(900 * WIDTH, 1), WIDTH, [(501 * WIDTH, verdict)])

    assert [(step.marks.end // WIDTH, len(step.verdicts)) for step in steps] == [(500, 0), (501, 1), (900, 0)]


def test_only_late_examples_that_outweigh_their_step_rebuild():
    def arrivals(late, on_time):
        return [Arrival(9, 1, late, late, 2), Arrival(9, 8, on_time, Tally())]

    assert rebuild_from(arrivals(Tally(99, 9), Tally())) is None
    assert rebuild_from(arrivals(Tally(5000, 100), Tally(20_000, 400))) is None
    assert rebuild_from(arrivals(Tally(5000, 100), Tally(2000, 400))) == 2
    assert rebuild_from(arrivals(Tally(0, 500), Tally(20_000, 400))) == 2
