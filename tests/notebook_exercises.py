"""What each notebook's prose claims with its settings as they are, and its exercises, solved."""

from typing import NamedTuple


class Exercise(NamedTuple):
    check: str
    """Code, which does whatever the settings do not, and asserts the outcome."""
    settings: tuple[str, ...] = ()
    """Lines that replace those which set the same names."""
    until: str | None = None
    """Text in the last cell to run after the settings. By default all below are run."""


CLAIMS = {
    "00": "assert result.value == problem.value(result.state) > 1150",
    "01": """
        assert overlap(heedless.result(), shared_game, "thinking") > 0
        assert judge("", (train, tiny_wait), tiny_hold) == 0
        assert delay(leased.result(), extended) > 0.9
        assert overlap(leased.result(), leased_game, "thinking") == 0
    """,
    "02": """
        sweep(8)
        assert cluster.view["a"][1] == [n <= 8 or n % 8 == 0 for n in range(1, 41)]
        assert history[-1].held_out > history[0].held_out + 0.03
        assert len(trace.lanes) == cluster.size
    """,
    "03": """
        def at_the_end(policies):
            return exploitability(policies[-30:]).mean()

        assert at_the_end(circling) > exploitability(circling[0]) and (gains > 0).all()
        assert at_the_end(learn(whole_past, TEMPERATURE)) < at_the_end(circling) / 4
        assert at_the_end(learn(latest, 1)) < 0.01 < 0.2 < at_the_end(learn(whole_past, 0.02))
        assert at_the_end(pooled) < at_the_end(alone) / 2
        assert stripes.scores[np.tril_indices(10, -1)].min() < 0.4
        assert exploitability(weights @ members) < exploitability(members).min() / 2
        wild, damped, league = (np.mean(curve[-4:]) for curve in poker.values())
        assert league < min(wild / 3, damped)
        gaps = [judged["careful"][k].mean - judged["greedy"][k].mean for k in ("random", "careful")]
        assert gaps[0] < 0.1 < gaps[1]
        assert imitated.low > 0.5
        assert warm.warm_start["missing"] == ["heads.weight", "heads.bias"]
        assert np.allclose(weight_per_move(best, 1)[0], policy[0])
        assert geese.metrics[-1]["evaluation"]["greedy"]["low"] > 0.75
        order = [progress.ratings[k] for k in ("greedy", "epoch 4", "epoch 32", "geese.pth")]
        assert order == sorted(order)
        assert searched[200]["negamax"].mean > searched[0]["negamax"].mean
        assert submission.is_file()
    """,
    "04": """
        assert np.isclose(((draws >= P) @ terms).mean(), (1 - P) * terms.sum(), rtol=0.01)
        assert np.abs(outputs.mean(axis=0) - digit).max() < 0.1
        assert not np.allclose(wrong, measured, atol=0.1)
        assert (runs[RATE][:, -1, 1].mean(axis=0) < runs[0][:, -1, 1].mean(axis=0)).all()
        assert all(results[:, -1, 0, 1].max() < 1 for results in runs.values())
    """,
    "05": """
        assert np.isclose(solved.value, -2.9760383)
        assert plain.totals["random numbers"][0, 0] > 0.8 * plain.elapsed > 4 * cured.elapsed
        assert np.isclose(anneal.mesh_cycles(6, MESH), plain.elapsed / 100, rtol=0.01)
        assert np.median(large.totals["waiting"]) > 0.95 * large.elapsed
        assert large.tile_bytes.max() <= 40_960
        assert np.allclose([*fit.values()], cs2, rtol=0.01) and (modelled() < 0.7 * cs2).all()
        slow, quick, narrow, many = designs.values()
        assert np.array_equal(slow.final_states, quick.final_states)
        assert narrow.elapsed < quick.elapsed < slow.elapsed / 5
        assert many.elapsed > 15 * narrow.elapsed
        for path, longest in (large.critical_path(3), "in flight"), (many.critical_path(15), "ΔE"):
            assert max(path.totals(), key=path.totals().get) == longest
        assert fast.tile_bytes.size == cluster.size
    """,
    "06": """
        assert overlap(contending.training, contending.requests, "annealing") > 0
        assert paused.training.totals("learner")["paused"] > 0
        assert len(paused.training.lanes) == cluster.size
    """,
    "07": """
        assert broken(holiday) and not broken(rota)
        assert all(run.broken for run in penalised if run.weight <= 4)
        assert all(run.cost > 1.4 * direct[0].cost for run in penalised if run.weight >= 64)
        assert all(not run.broken and run.cost < best_of(penalised) for run in direct)
        assert min(landscapes[LIGHT].values()) < landscapes[LIGHT][cheaper]
        assert min(landscapes[HEAVY].values()) == landscapes[HEAVY][cheaper]
        assert not {"one", "cover"} & newly
        assert max(last_weights) > 10 * min(last_weights)
        by_penalties, by_flips, by_reassigning, by_trading = map(np.mean, found.values())
        assert by_flips > by_reassigning > by_trading < by_penalties
        assert "14 one-hot groups and 28 cardinality constraints" in solved.method
        assert solved.feasible and round(proof.fun) <= solved.value <= 1.02 * proof.fun
        assert trip.value < 0.97 * length(tours["2-opt"])
        assert sum(short_staffed.violations.values()) == to_staff - available > 0
        assert eased.violations == {("load", nurse): 1 for nurse in nurses if nurse != AWAY}
    """,
    "08": """
        covered = [(abs(kept.mean(axis=1) - exact(TEMPERATURE)) < w).sum() for w in widths.values()]
        assert abs(exact(2.6) + 1.0285) < 1e-4 and abs(exact(0.5) + 2) < 1e-4
        assert covered[0] < 20 < 34 < covered[1]
        assert max(abs(miss(each)) for each in drawn.values()) < 3.5
        assert max(drawn, key=lambda T: drawn[T].thin) in (2.1, TEMPERATURE)
        assert abs(up_with_ladder - up_exactly) < 0.03 < 0.1 < abs(up_alone - up_exactly)
        assert len(set(replicas)) < 5
        assert {-1, 1} <= set(np.sign(np.subtract(*cuts.values())))
        assert 0 < needed.argmin() < len(lengths) - 1
        assert (table.xs("race", level="solver")["tts99"] < np.inf).all()
        assert (table.xs("descent", level="solver")["success_rate"] == 0).all()
        assert resumed.history[-1, 0] > resumed.seconds
    """,
    "09": """
        assert states[stuck].tolist() == [[0, 1, 1, 1], [1, 0, 0, 0]]
        hot, downhill, annealed = (np.mean(runs, axis=0)[-1] for runs in curves.values())
        assert annealed < downhill < hot
        for visited in visits(3).values():
            shares = np.bincount(np.array(visited, int) @ [8, 4, 2, 1], minlength=16) / 5000
            assert np.abs(shares - np.exp(-energies / 3) / np.exp(-energies / 3).sum()).max() < 0.03
        assert accepted.mean() < 0.15
        assert tuned.value < 0.99 * energy(Q, answer)
        assert np.greater(helped, unhelped).all()
        assert min(on_lattice["recombination"], on_lattice["auto"]) > on_lattice["annealing"]
        assert max(on_jobs["tabu"], on_jobs["auto"]) < on_jobs["annealing"]
        assert np.all(np.diff([each.swap_rates.mean() for each in ladders.values()]) > 0)
        assert teams.value >= nx.approximation.one_exchange(club, seed=0, weight="weight")[0]
    """,
}

EXERCISES = {
    "01": [
        Exercise(
            'assert overlap(leased.result(), leased_game, "thinking") > 0',
            ("LEASE_SECONDS = 0.1",),
            until="lapses by itself",
        ),
        Exercise(
            "assert delay(stranded.result(), crash) > 3",
            ("POLL_SECONDS = 0.01",),
            until="as stranded",
        ),
        Exercise("""
            with trainer.running(train, tiny_wait) as job:
                _, moment = engine.kill_after_a_second(play, tiny_hold, 1000)
            assert not [s for s in job.result() if moment - 0.9 < s.start < moment]
            assert delay(job.result(), moment) > 0
        """),
    ],
    "02": [
        Exercise("""
            for chunk in 1, 40:
                sweep(chunk)
                assert all(cluster.view["a"][1])
        """),
        Exercise(
            'assert cluster.view["array"][0].nbytes == 2**22 and first_rank["peers"]["pkl5"] > 0',
            ("ARRAY_MIB = 4",),
            until="draw.speeds",
        ),
        Exercise("assert [row.epoch for row in history] == [0, 1, 2, 3, 4]", ("EPOCHS = 4",)),
        Exercise("""
            try:
                get_ipython().run_cell_magic("px", "--no-stream", "comm.bcast(1 / comm.rank)")
            except RuntimeError as error:
                message = str(error)
            assert message.startswith("Rank 0 raised ZeroDivisionError")
            cluster = transfer.engines(or_start=3)
            get_ipython().run_cell_magic("px", "", "one = comm.bcast(1 + comm.rank)")
            assert cluster.view["one"] == [1] * cluster.size
        """),
    ],
    "03": [
        Exercise(
            """
            safe = np.array([1, 2, 1]) / 4
            assert exploitability(safe) == 0
            assert np.abs(learn(whole_past, TEMPERATURE, 2000).mean(axis=0) - safe).max() < 0.1
            """,
            ("WINNINGS = np.array([[0, -1, 2], [1, 0, -1], [-2, 1, 0]])",),
            until="def compare",
        ),
        Exercise("""
            forgetful = learn(lambda history: np.mean(history[-10:], axis=0), TEMPERATURE)
            assert exploitability(forgetful[-30:]).mean() > 0.4
        """),
        Exercise(
            'assert [row["epoch"] for row in geese.metrics] == [*range(1, 37)]',
            ("GEESE_EPOCHS = 36",),
            until="live=True",
        ),
        Exercise(
            'assert searched[8]["negamax"].mean > searched[2]["negamax"].mean',
            ("SIMULATIONS = 2, 4, 8",),
            until="searched = ",
        ),
    ],
    "04": [
        Exercise("assert x.size == 4096 and len(rungs) == 5", ("N = 2**12",), until="rungs = "),
        Exercise("assert 0.89 < (wanted == 0).mean() < 0.91", ("P = 0.9",), until="rungs = "),
        Exercise(
            "assert with_it.mean() > without.mean()",
            ("RATE = 0.9", "EPOCHS, SEEDS = 150, range(2)"),
        ),
        Exercise("""
            fresh_masks, with_step = [*learn(0.5, 0)][-1][1][0], gradients
            gradients = lambda *arguments: with_step(*arguments[:-1], 0)
            one_mask, gradients = [*learn(0.5, 0)][-1][1][0], with_step
            assert one_mask != fresh_masks
        """),
    ],
    "05": [
        Exercise(
            """
            assert parts.shape == (2, 2)
            assert "on 2 × 2 PEs" in draw.timeline(plain, "").get_title("left")
            wide, tall = (anneal.simulate(example, mesh) for mesh in [(1, 6), (6, 1)])
            assert wide.value == tall.value == solved.value and wide.elapsed != solved.elapsed
            """,
            ("MESH = (2, 2)",),
        ),
        Exercise(
            "assert plain.elapsed / 2 < cured.elapsed < plain.elapsed",
            ("SPARES = 1",),
            until="cured = ",
        ),
        Exercise("""
            def best_side(n):
                return min(range(1, 65), key=lambda side: anneal.mesh_cycles(n, (side, side)))

            assert 1 < best_side(100) < best_side(1000) < 64
        """),
        Exercise("assert grid == (cluster.size, 1)", ("GRID = (comm.size, 1)",), until="sent = "),
    ],
    "06": [
        Exercise("assert len(asking) == 3", ("REQUEST_SECONDS = 0.03",), until="asking = "),
        Exercise("""
            cluster.view.execute("import os; niceness = os.nice(19)")
            assert cluster.view["niceness"] == [19] * cluster.size
            assert same(experiment(nullcontext).weights, alone.weights)
        """),
    ],
    "07": [
        Exercise(
            "assert best_of(direct) < best_of(penalised)",
            ("WEIGHTS, SEEDS = [12], range(2)", "PENALTY_SWEEPS = 100_000"),
            until="for method, runs",
        ),
        Exercise("assert min(last_weights) >= 1", ("RISE, FALL = 1.2, 1",), until="draw.weights"),
        Exercise(
            'assert eased.feasible and {name[0] for name in eased.violations} == {"cover"}',
            ('SOFT_KIND, FINE = "cover", 10',),
            until="fines = FINE",
        ),
        Exercise(
            "assert not proof.success and sum(solved.violations.values()) == 70 - 8 * 8",
            ("MOST_SHIFTS, MOST_NIGHTS = 8, 2",),
        ),
        Exercise("""
            def together(roster):
                return sum({("Ada", d, s), ("Ben", d, s)} <= roster for d in days for s in needed)

            rules |= {("load", who): rules["load", who]._replace(high=9) for who in nurses}
            sharing = constrained_model(rules)
            pairs = sum(x["Ada", d, s] * x["Ben", d, s] for d in days for s in needed)
            sharing.set_objective(objective - 3 * pairs)
            shared = anneal.solve(anneal.from_dimod(sharing), sweeps=1000)
            assert shared.value == cost(roster_of(shared)) - 3 * together(roster_of(shared))
            assert together(roster_of(shared)) > 0
        """),
    ],
    "08": [
        Exercise("assert tau < 4", ("TEMPERATURE = 3.5",), until="lab.slider"),
        Exercise(
            "assert abs(up_with_ladder - up_exactly) > 0.1",
            ("LADDER = np.geomspace(1, 2, 4)",),
            until="Mostly up",
        ),
        Exercise("""
            mine = SOLVERS | {"descent": descent}
            gaps = anneal.compare(mine, {"yours": anneal.read(PATH)}, seeds=2, time_limit=0.3)
            assert gaps.loc[("yours", "descent"), "median_gap"] > 0.1
        """),
    ],
    "09": [
        Exercise(
            "assert len(curves) == 2 and curves['steady'][0][-1] < curves['steady'][0][0]",
            ('SCHEDULES = {"annealed": (400, 0), "steady": (150, 150)}',),
            until="curves = ",
        ),
        Exercise("assert len(answer) == 512", ("N, SWEEPS = 512, 120",), until="draw.ladder"),
        Exercise(
            """
            from scipy.optimize import linear_sum_assignment

            costs = wages.reshape(WORKERS, WORKERS)
            assert on_jobs["annealing"] >= costs[linear_sum_assignment(costs)].sum()
            """,
            ("WORKERS, PENALTY = 15, 100",),
            until="on_jobs = ",
        ),
        Exercise("""
            numbers = np.array([4, 5, 6, 7, 8])
            squares = anneal.ising(None, np.triu(np.outer(numbers, numbers), 1))
            assert numbers @ anneal.solve(squares, sweeps=100).state == 0
        """),
    ],
}
