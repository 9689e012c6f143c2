"""A thread that has several gates open."""

import itertools
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import pytest

from research_lib import pause

from .helpers import states, until


@contextmanager
def holding(names):
    with ExitStack() as holds:
        for name in names:
            holds.enter_context(pause.hold(name))
        yield


def recording_gate(name, events):
    kinds = "drain", "on_pause", "on_resume"
    return pause.Gate(name, **{k: lambda k=k: events.append(f"{name} {k}") for k in kinds})


@pytest.mark.parametrize(
    "loop",
    [
        "while True: a.wait(); b.wait(); c.wait(); time.sleep(0.001)",
        "for _ in a.wrap(b.wrap(c.wrap(iter(int, 1)))): time.sleep(0.001)",
        "for _ in zip(*(gate.wrap(iter(int, 1)) for gate in (a, b, c))): time.sleep(0.001)",
    ],
)
def test_a_holder_of_three_names_enters_in_any_order(puppet, loop):
    trainer = puppet()
    trainer.do("a, b, c = map(pause.Gate, 'abc')")
    trainer.start(loop)
    for order in itertools.permutations("abc"):
        until(lambda: [job.state for job in pause.status()] == ["running"] * 3)
        with holding(order):
            until(lambda: [job.state for job in pause.status()] == ["holding", "paused"] * 3)


def test_two_gates_of_one_name_both_stop(puppet):
    puppet().start("for _ in pause.Gate('a').wrap(pause.Gate('a').wrap(iter(int, 1))): pass")
    until(lambda: states("a") == ["running"] * 2)
    with pause.hold("a"):
        until(lambda: states("a") == ["holding", "paused", "paused"])


def test_only_held_gates_pause_and_none_resumes_until_all_are_free(puppet):
    events, engine = [], puppet()

    def hold_in_turn():
        until(lambda: states("a") == ["holding", "paused"])
        with pause.hold("b"):
            engine.finish()
            engine.do("release()")
            assert engine.is_silent()
            return list(events)

    a, b, c = (recording_gate(name, events) for name in "abc")
    with a, b, c, ThreadPoolExecutor(1) as thread:
        engine.start("take('a')")
        until(lambda: states("a") == ["running", "waiting"])
        during = thread.submit(hold_in_turn)
        seconds = a.wait()
        assert during.result() == ["a drain", "a on_pause", "b drain", "b on_pause"]
        assert events[4:] == ["b on_resume", "a on_resume"]
        assert [job.state for job in pause.status()] == ["running"] * 3
        assert (a.pauses, b.pauses, c.pauses) == (1, 1, 0)
        assert seconds == a.seconds_paused > b.seconds_paused > 0
        assert b.wait() == 0  # so the waits add up to the time that was lost


@pytest.mark.parametrize("broken", ["on_pause", "on_resume"])
def test_the_other_gates_failed_callback_is_raised_and_tried_again(puppet, broken):
    calls, engine = [], puppet()

    def fail_once():
        calls.append(states("b"))
        if len(calls) == 1:
            raise MemoryError

    with pause.Gate("a") as a, pause.Gate("b", **{broken: fail_once}):
        engine.start("with pause.hold('a'), pause.hold('b'): pass")
        until(lambda: states("a") == ["running", "waiting"])
        with pytest.raises(MemoryError):
            a.wait()
        a.wait()
        engine.finish()
        assert states("a") == states("b") == ["running"]
    assert len(calls) == 2
    assert all("running" in seen for seen in calls)


def test_a_gate_that_is_closed_meanwhile_stays_closed():
    a, b = pause.Gate("a"), pause.Gate("b")
    with ThreadPoolExecutor(1) as thread:
        thread.submit(lambda: (a.wait(), b.wait())).result()
        waiting = thread.submit(lambda: until(a.wait))
        with holding("ab"):
            b.close()
        waiting.result()
        assert (states("a"), states("b")) == (["running"], [])
    a.close()


def test_a_callback_can_pass_a_gate_of_its_own(puppet):
    passed, engine = [], puppet()

    def save():
        passed.extend(pause.Gate("disk").wrap([1]))

    with pause.Gate("a", on_pause=save, on_resume=save) as gate:
        engine.start("with pause.hold('a'): pass")
        until(gate.wait)
    assert passed == [1, 1]


def test_no_batch_overlaps_a_hold_when_threads_share_some_of_their_gates():
    in_batch, batches, away, stop = {}, [], set(), threading.Event()
    gates = {
        name: pause.Gate(
            name, on_pause=lambda n=name: away.add(n), on_resume=lambda n=name: away.remove(n)
        )
        for name in "abc"
    }

    def train(names):
        with ExitStack() as opened:
            for name in names:
                opened.enter_context(gates[name])
            for name in names:  # each takes over from the thread that opened it
                gates[name].wait()
            while not stop.is_set():
                for name in names:
                    gates[name].wait()
                in_batch[names] = True
                assert not away & set(names)
                time.sleep(0.001)
                del in_batch[names]
                batches.append(names)

    rng, jobs = random.Random(0), ["ab", "ba", "ac", "cba", "b"]
    with ThreadPoolExecutor(len(jobs)) as pool:
        trainers = []
        try:
            for names in jobs:
                trainers.append(pool.submit(train, names))
                until(lambda names=names: names in batches)
            for _ in range(40):
                batches.clear()
                until(lambda: set(batches) == set(jobs))
                with holding(names := rng.sample("abc", rng.randint(1, 3))):
                    for _ in range(2):
                        assert set(names) <= away
                        assert not set(names) & set("".join(list(in_batch)))
                        time.sleep(0.002)
        finally:
            stop.set()
        for trainer in trainers:
            trainer.result()
