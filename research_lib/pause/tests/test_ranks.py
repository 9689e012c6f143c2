"""`Gates`, alone and on real gloo ranks."""

import sys

import pytest

from research_lib import pause

from .helpers import Puppet, states, until

RANK = """
import datetime, torch, torch.distributed as dist
limit = datetime.timedelta(seconds=60)
dist.init_process_group("gloo", {address!r}, limit, world_size=2, rank={rank})
gates, steps = pause.Gates({name!r}), 0
def train(count, together=True):
    global steps
    for _ in range(count):
        gates.wait()
        if together:
            dist.all_reduce(torch.ones(1))
        steps += 1
    return steps
"""


def test_it_pauses_once_for_any_of_its_names(puppet):
    trainer = puppet()
    trainer.do("calls = []")
    options = "on_pause=lambda: calls.append('out'), on_resume=lambda: calls.append('in')"
    trainer.do(f"gates = pause.Gates(['a', 'b', 'a'], {options})")
    assert trainer.do("gates.wait(), gates.names") == (0, ("a", "b"))
    for held in "b", "ab":
        holders = [puppet() for _ in held]
        for holder, name in zip(holders, held, strict=True):
            holder.start(f"take({name!r})")
            until(lambda name=name: "waiting" in states(name))
        trainer.start("gates.wait()")
        for holder in holders:
            holder.finish()
        for holder in holders:
            assert trainer.is_silent()
            holder.do("release()")
        assert trainer.finish() > 0
    assert trainer.do("calls, gates.pauses") == (["out", "in"] * 2, 2)


def test_it_is_open_only_in_its_loop_and_lets_its_own_thread_hold():
    gates = pause.Gates(["a", "b"])
    for _ in gates.wrap(range(2)):
        assert states("a") == states("b") == ["running"]
        with pause.hold("b"):
            assert gates.wait() == 0
    assert states("a") == states("b") == []


@pytest.mark.parametrize(("names", "cause"), [([], "empty"), (["a", "/"], "not a name"), (3, "3")])
def test_bad_names(names, cause):
    with pytest.raises(ValueError, match=cause):
        pause.Gates(names)


@pytest.fixture
def two_ranks(need_module, ended_afterwards, tmp_path):
    need_module("torch")
    ranks = [ended_afterwards(Puppet([sys.executable])) for _ in range(2)]
    for rank, process in enumerate(ranks):
        process.start(
            RANK.format(address=(tmp_path / "store").as_uri(), rank=rank, name="ab"[rank])
        )
    for process in ranks:
        process.finish()
    return ranks


def test_a_closed_rank_does_not_follow_another_into_a_hold(two_ranks):
    first, second = two_ranks
    with pause.hold("b"):
        first.do("gates.wait()")
        second.start("gates.wait()")
        until(lambda: "paused" in states("b"))
    assert second.finish() > 0
    assert first.do("gates.wait()") == 0


def test_a_rank_that_is_not_held_waits_outside_collectives(two_ranks, puppet):
    def both(code):
        for rank in two_ranks:
            rank.start(code)
        return [rank.finish() for rank in two_ranks]

    (first, second), holder = two_ranks, puppet()
    assert both("train(3)") == [3, 3]
    # The first rank is let into a step before the hold, so the second must follow it there.
    first.do("gates.wait()")
    holder.start("take('b')")
    until(lambda: "waiting" in states("b"))
    assert second.do("gates.wait()") == 0
    for rank in two_ranks:
        rank.start("gates.wait()")
    holder.finish()
    assert first.is_silent()
    assert second.is_silent()
    holder.do("release()")
    assert min(rank.finish() for rank in two_ranks) > 0
    assert both("train(3), gates.pauses") == [(6, 0), (6, 1)]
    # Without a hold, neither waits for the other.
    assert first.do("train(5, together=False)") == 11
