"""The stop button, the status line, sliders and %%px, in a real kernel."""

import nbformat
import pytest
from notebook_kernel import pictures_of, started, text_of
from test_transfer_engines import ipcluster_start

pytestmark = pytest.mark.slow
SET_UP = """
    import time
    from contextlib import contextmanager
    from research_lib import anneal, lab, plots, transfer

    lab.start("test")
    problem = anneal.read(lab.data("torus.txt"))
    anneal.solve(problem, time_limit=0.5)
"""


@pytest.fixture(scope="module")
def kernel(tmp_path_factory):
    with started(nbformat.v4.new_notebook(), tmp_path_factory.mktemp("cells")) as kernel:
        kernel.type(SET_UP)
        yield kernel


def stopped(kernel, code, when="annealing"):
    """The one line that the cell ends with."""
    with kernel.stopping(lambda text: when in text):
        outputs = kernel.type(code, may_fail=True)
    ((line,),) = [output.traceback for output in outputs if output.output_type == "error"]
    return line


def test_stop_keeps_the_best_so_far_and_ends_the_cell(kernel):
    line = stopped(kernel, "result = anneal.solve(problem, time_limit=300)\nwent_on = True")
    assert line == "Stopped before the end of the cell. It had set result."
    kernel.type("assert result.stop_reason == 'interrupted' and 'went_on' not in dir()")
    kernel.type("import sys; assert sys.gettrace() is None")


def test_the_best_so_far_comes_out_of_a_function_and_of_brackets(kernel):
    code = "search = lambda: anneal.solve(problem, time_limit=300)\nfound = (\n    search()\n)"
    assert stopped(kernel, code).endswith("It had set search, found.")


def test_stop_lets_an_import_end_first(kernel):
    (kernel.folder / "slow.py").write_text("import time; time.sleep(3); is_whole = True")
    stopped(kernel, "(lambda: [__import__('slow'), time.sleep(300)])()", when="Running for 1")
    kernel.type("import sys; assert sys.modules['slow'].is_whole")


def test_stop_in_a_cell_that_awaits_leaves_the_kernel_alive(kernel):
    with kernel.stopping(lambda text: "Running for 1" in text):
        outputs = kernel.type("import asyncio\nwhile True: await asyncio.sleep(0.1)", may_fail=True)
    assert "CancelledError" in text_of(outputs)
    kernel.type("assert problem.n == 1600")


@pytest.mark.parametrize(
    "code",
    [
        "[anneal.solve(problem, time_limit=300) for _ in range(9)]",
        "for _ in range(9):\n    anneal.solve(problem, time_limit=300)",
        "assert anneal.solve(problem, time_limit=300).stop_reason == 'time_limit'",
        "(lambda: [anneal.solve(problem, time_limit=300), None][0].value)()",
        "anneal.solve_tiled(anneal.random_qubo(512), sweeps=10**7)",
        "anneal.simulate(anneal.qubo([[1, -3], [0, 1]]), (1, 2), steps=10**7)",
        "for _ in lab.progress(range(300), 'annealing'):\n    time.sleep(1)",
    ],
)
def test_stop_ends_any_kind_of_cell(kernel, code):
    assert stopped(kernel, code).startswith("Stopped before the end")


def test_stop_skips_no_tidying_up(kernel):
    code = """
        tidied = []

        @contextmanager
        def held():
            try:
                yield
            finally:
                tidied.append("with")

        def work():
            with held() as _, (keep := held()):
                tidied.append(keep)  # so that no collector does the tidying
                try:
                    anneal.solve(problem, time_limit=300)
                finally:
                    tidied.append("finally")
            tidied.append("went on")

        work()
    """
    stopped(kernel, code)
    kernel.type("assert tidied[1:] == ['finally', 'with', 'with'], tidied")


def test_stop_cancels_the_cells_behind_it(kernel):
    press = "import os, threading; threading.Timer(2, os.kill, [os.getpid(), 2]).start()"
    cells = f"{press}\nanneal.solve(problem, time_limit=300)", "behind = True"
    assert kernel.statuses_of_queue(*cells) == ["error", "aborted"]


def test_a_slow_cell_shows_progress_and_keeps_none_of_it(kernel):
    outputs = kernel.type("for _ in lab.progress(range(5), 'napping'): time.sleep(0.5)")
    assert [text for text in kernel.shown if "Running for" in text and "napping: " in text]
    assert not text_of(outputs)


def test_a_slider_replaces_its_picture_and_shows_a_mistake(kernel):
    outputs = kernel.type("""
        from ipywidgets import Widget

        made = []
        Widget.on_widget_constructed(lambda widget: made.append(widget))
        lab.slider(lambda size: plots.axes("x", "y", str(1 / size)), [0, 1, 4], start=2)
    """)
    first = pictures_of(outputs)
    kernel.type("assert made[-1].options == (0, 1, 2, 4) and made[-1].description == 'size'")
    assert not pictures_of(kernel.type("made[-1].value = 4"))
    assert len(first) == len(pictures_of(outputs)) == 1
    assert pictures_of(outputs) != first
    kernel.type("made[-1].value = 0")
    assert "ZeroDivisionError" in text_of(outputs)


def mistakes_end_in_advice_that_works(kernel, ranks):
    def restore():
        said = text_of(kernel.type("cluster = transfer.engines()"))
        kernel.type("%%px\ntotal = comm.allreduce(1)")
        kernel.type("assert cluster.view['total'] == [cluster.size] * cluster.size")
        return said

    kernel.type(f"cluster = transfer.engines(or_start=3); assert cluster.size == {ranks}")
    everywhere = text_of(kernel.type("%%px\ntypo", may_fail=True))
    assert "NameError" in everywhere
    assert "To go on" not in everywhere

    kernel.type("%%px\nimport time\nfrom research_lib import transfer\nkept = 7")
    assert "To go on" not in stopped(kernel, "%%px\ntime.sleep(300)", when="Running for 2")
    cell = "%%px\nif comm.rank == 1: typo\ntransfer.Channel(comm)"
    said = text_of(kernel.type(cell, may_fail=True))
    assert "Rank 1 raised NameError" in said
    assert "`cluster = transfer.engines()`" in said
    assert "An earlier cell has not ended" in text_of(kernel.type("%px kept", may_fail=True))
    restore()
    kernel.type(f"assert cluster.view['kept'] == [7] * {ranks}")

    with kernel.stopping(lambda text: "Running for 2" in text):
        said = text_of(kernel.type("%%px\nif comm.rank == 1: comm.recv()", may_fail=True))
    assert "did not stop on rank 1." in said
    return restore()


def test_mistakes_on_engines_of_our_own(kernel):
    assert "Started 3 MPI engines" in mistakes_end_in_advice_that_works(kernel, 3)


def test_mistakes_on_a_joined_cluster(tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    with (
        ipcluster_start(tmp_path, "-n", "2", "--engines=mpi"),
        started(nbformat.v4.new_notebook(), tmp_path) as kernel,
    ):
        kernel.type(SET_UP)
        assert "`ipcluster stop` ends them" in mistakes_end_in_advice_that_works(kernel, 2)
