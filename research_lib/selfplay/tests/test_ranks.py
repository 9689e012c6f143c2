"""Actors on real MPI ranks. Starting torch is slow, so each test does several things."""

import pytest


@pytest.mark.slow
def test_actors_on_ranks(run_ranks):
    code = """
        import os
        import threading
        import time
        import pytest
        from research_lib import pause, selfplay, transfer
        from research_lib.selfplay.tests import games
        from research_lib.selfplay.tests.helpers import quick, same_weights, train
        from research_lib.trace import now

        class Slow:
            checks = 0

            def wait(self):
                self.checks += 1
                seconds = 0.01 * (self.checks % 7 == 0)
                time.sleep(seconds)
                return seconds

        config = quick(games.Recall, games_per_epoch=65, learning_rate=0.01, policy_target="VTRACE")
        run = train(config, "learned", comm=comm, epochs=30)
        assert (run is None) == (comm.rank > 0)
        if run:
            assert run.metrics[-1]["games"] == 30 * 65
            assert selfplay.evaluate(run, games=50)["random"].mean == 1
            assert sorted(run.trace.lanes) == ["actor 1", "actor 2", "learner"]

        config = quick(snapshot_every=2, choice="nash", exploiters=1, simulations=4)
        if league := train(config, "league", comm=comm, epochs=5):
            assert "exploiter 1" in league.metrics[-1]["win_rates"]
            assert "latest" not in league.mixture

        config = quick(snapshot_every=2, choice="hard")
        gates = {"straight": None, "paused": Slow()}
        runs = [train(config, name, comm=comm, epochs=6, gate=gates[name]) for name in gates]
        if comm.rank == 0:
            assert same_weights(runs[0].weights(), runs[1].weights())
            assert "paused" in runs[1].trace.phases
            assert "epoch 2" in runs[0].metrics[-1]["win_rates"]

            assert "paused" in runs[1].trace.totals("actor 2")

        # A real hold stops every rank. One that reaches only an actor is not taken for its death.
        # The learner's waits are counted, not timed: it has three pulses, a second apart by its
        # count, from an actor that may be silent for two.
        silences, pulses = [], []

        def counted_recv(channel, source, timeout=None):
            if name == "one" and len(held) == 1 and len(silences) < 50 * min(len(pulses) + 1, 3):
                silences.append(timeout)
                raise TimeoutError
            while not channel.poll(source):
                if any(job.state == "waiting" for job in pause.status("all")):
                    raise TimeoutError  # back to the gate
                time.sleep(0.005)
            message = real_recv(channel, source)
            if isinstance(message, str) and len(silences) > 50 * len(pulses):
                pulses.append(message)
            return message

        def foreground(name):
            with pause.hold(name):
                held.append(now())
                while name == "one" and len(pulses) < 3:
                    time.sleep(0.005)
                held.append(now())

        def hold_once(row):
            if row["epoch"] == 2:
                holder.start()
                while all(job.state in ("running", "paused") for job in pause.status(name)):
                    if held:
                        break
                    time.sleep(0.005)

        real_recv, real_send = transfer.Channel.recv, transfer.Channel.send
        if comm.rank == 0:
            transfer.Channel.recv = counted_recv
            transfer.Channel.send = lambda *arguments, timeout=None: real_send(*arguments)
        for name, gate in ("all", "all"), ("one", "one" if comm.rank else None):
            held, holder = [], threading.Thread(target=foreground, args=(name,))
            options = {"gate": gate, "on_epoch": hold_once, "actor_timeout": 2}
            run = train(config, name, comm=comm, epochs=6, **options)
            if run:
                holder.join()
                assert same_weights(run.weights(), runs[0].weights())
                during = {(s.lane, s.phase) for s in run.trace if s.start < held[1] < s.end}
                assert ("learner", "waiting" if name == "one" else "paused") in during
                assert {phase for lane, phase in during if lane != "learner"} <= {"paused"}
        assert comm.rank or sum(silences) > 2
        transfer.Channel.recv, transfer.Channel.send = real_recv, real_send

        def fails(error, cause, config, folder, **options):
            if comm.rank:
                return train(config, folder, comm=comm, epochs=9, **options)
            with pytest.raises(error, match=cause):
                train(config, folder, comm=comm, epochs=9, **options)

        class Fragile(games.Nim):
            resets = 0

            def reset(self):
                super().reset()
                self.resets += 1
                if comm.rank == 2 and self.resets == 3:
                    trouble()

        trouble = lambda: 1 / 0
        fails(RuntimeError, "(?s)rank 2 failed.*ZeroDivisionError", quick(Fragile), "crashed")
        assert comm.rank or selfplay.Run("crashed").epoch == 2
        fails(ValueError, "unknown opponent", quick(opponents=["nobody"]), "unstarted")

        class Stuck(Fragile):
            def reset(self):
                if comm.rank == 2:
                    while not os.path.exists("noticed"):
                        time.sleep(0.05)
                    Stuck.reset = games.Nim.reset
                games.Nim.reset(self)

        comm.Barrier()
        fails(RuntimeError, "was silent for 1 s", quick(Stuck), "stuck", actor_timeout=1)
        if comm.rank == 0:
            open("noticed", "w").close()
    """
    run_ranks(code, ranks=3, timeout=400)
