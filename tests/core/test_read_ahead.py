import threading
from itertools import count

import pytest

from dpa_core.read_ahead import read_ahead


def readers():
    return [thread for thread in threading.enumerate() if thread.name.startswith("dpa-read-ahead")]


@pytest.mark.parametrize("length", [0, 1, 5])
def test_items_keep_their_order(length):
    assert list(read_ahead(iter(range(length)))) == list(range(length))
    assert not readers()


def test_the_next_item_is_made_while_this_one_is_in_use():
    made = threading.Event()

    def items():
        yield "first"
        made.set()
        yield "second"

    ahead = read_ahead(items())
    assert next(ahead) == "first"
    assert made.wait(60)
    assert list(ahead) == ["second"]


def test_an_error_reaches_the_caller_in_its_turn():
    ahead = read_ahead(1 / number for number in (1, 2, 0))
    assert [next(ahead), next(ahead)] == [1, 0.5]
    with pytest.raises(ZeroDivisionError):
        next(ahead)
    assert not readers()


def test_closing_ends_the_thread_one_item_on():
    numbers = count()
    ahead = read_ahead(numbers)
    next(ahead)
    ahead.close()
    assert not readers()
    assert next(numbers) == 2
