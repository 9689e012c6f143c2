"""What `Gate.wrap` returns stands in for the loader."""

import copy
import pickle

import pytest

from research_lib import pause

from .helpers import NAME, states


class Loader:
    def __init__(self):
        self.count, self._batches, self._gate = 3, "its own", "its own too"

    def __iter__(self):
        return iter(range(self.count))

    @property
    def fixed(self):
        return 1


def test_attributes_are_read_set_and_deleted_on_the_loader_through_nested_wraps():
    loader = Loader()
    wrapped = pause.Gate(NAME).wrap(pause.Gate("other").wrap(loader))
    assert (wrapped.count, wrapped._batches, wrapped._gate) == (3, "its own", "its own too")
    wrapped.count, wrapped.epoch = 2, 5
    assert (list(wrapped), loader.epoch) == ([0, 1], 5)
    assert {"count", "epoch"} <= set(dir(wrapped))
    del wrapped.epoch
    assert not hasattr(loader, "epoch")
    with pytest.raises(AttributeError, match="'Loader' object has no attribute 'epoch'"):
        _ = wrapped.epoch
    with pytest.raises(AttributeError, match="no setter"):
        wrapped.fixed = 2
    with pytest.raises(TypeError, match="'Loader' has no len"):
        len(wrapped)


def test_a_wrapped_list_takes_attributes_all_the_same():
    wrapped = pause.Gate(NAME).wrap([1])
    wrapped.note = "kept"
    assert wrapped.note == copy.copy(wrapped).note == "kept"
    del wrapped.note
    assert not hasattr(wrapped, "note")


def test_indexes_leave_the_gate_closed_and_a_reversed_loop_opens_it():
    wrapped = pause.Gate(NAME).wrap([5, 6, 7])
    assert (wrapped[0], wrapped[-1], wrapped[1:], states()) == (5, 7, [6, 7], [])
    assert [(k, *states()) for k in reversed(wrapped)] == [(k, "running") for k in (7, 6, 5)]
    assert states() == []


@pytest.mark.parametrize(
    "duplicate", [copy.copy, copy.deepcopy, lambda thing: pickle.loads(pickle.dumps(thing))]
)
def test_a_copy_has_its_own_loader_and_is_gated(duplicate):
    with pause.Gate(NAME) as gate:
        wrapped = gate.wrap(Loader())
        other = duplicate(wrapped)
    other.count = 2
    assert [(k, *states()) for k in other] == [(0, "running"), (1, "running")]
    assert (list(wrapped), states()) == ([0, 1, 2], [])


def test_copies_in_one_process_share_the_gate_and_a_generator():
    with pause.Gate(NAME) as gate:
        assert [states() for _ in copy.deepcopy(gate.wrap([0]))] == [["running"]]
        assert list(copy.copy(gate.wrap(k for k in range(2)))) == [0, 1]
