"""Each notebook alone in a folder, beside the wheel: run, run again, changed and stopped."""

import re

import pytest
from notebook_exercises import CLAIMS, EXERCISES
from notebook_kernel import check_outputs, load, pictures_of, started, text_of
from test_transfer_engines import ipcluster_start

pytestmark = pytest.mark.slow


def after(seconds):
    return lambda text: f"Running for {seconds} s" in text


def check_stopped(outputs):
    assert [o.ename for o in outputs if o.output_type == "error"] == ["Stopped"], text_of(outputs)


def stop_01(kernel):
    kernel.run_all(last="as stranded")
    with kernel.stopping(after(3)):
        check_stopped(kernel.run("as stranded", may_fail=True))
    assert pictures_of(kernel.run('judge("A flag file"'))


def stop_03(kernel):
    kernel.run_all(last="def train_rps")
    with kernel.stopping(after(1)):  # while torch imports its optimisers' libraries
        check_stopped(kernel.run("plain_run, alone = ", may_fail=True))
    with kernel.stopping(lambda text: re.search(r"plain: .* [1-9]\d*/120", text)):
        outputs = kernel.run("plain_run, alone = ", may_fail=True)
    check_stopped(outputs)
    assert not pictures_of(outputs)

    for text in "article = ", "scripts = ", "GEESE_EPOCHS = ":
        kernel.run(text)
    with kernel.stopping(lambda text: re.search(r"geese: .* ([5-9]|1\d)/32", text)):
        outputs = kernel.run("live=True", may_fail=True)
    check_stopped(outputs)
    assert re.search(r"Stopped at epoch \d+", text_of(outputs))
    kernel.type("assert 5 <= geese.epoch < 32")
    whole_curve = pictures_of(kernel.run("live=True"))
    kernel.type("assert [row['epoch'] for row in geese.metrics] == [*range(1, 33)]")
    assert len(whole_curve) == 1
    assert pictures_of(kernel.run("live=True")) == whole_curve


def stop_06(kernel):
    kernel.run_all(last="def hold")
    with kernel.stopping(after(1)):
        check_stopped(kernel.run("paused = ", may_fail=True))
    kernel.type("assert not [job for job in pause.status(NAME) if job.state == 'holding']")


STOPS = {"01": stop_01, "03": stop_03, "06": stop_06}


def do_exercise(kernel, exercise):
    sources, first = [cell.source for cell in kernel.cells], len(kernel.cells)
    for line in exercise.settings:
        start = line.partition("=")[0]
        (number,) = [k for k, code in enumerate(sources) if f"\n{start}=" in f"\n{code}"]
        cell, first = kernel.cells[number], min(first, number)
        assert "settings" in cell.metadata.tags
        cell.source = re.sub(f"(?m)^{start}=.*", line, cell.source)
    if exercise.settings:
        assert pictures_of(outputs := kernel.run_all(first, exercise.until)) or text_of(outputs)
    kernel.type(exercise.check)
    for cell, source in zip(kernel.cells, sources, strict=True):
        if cell.source != source:
            cell.source = source
            kernel.run(cell)


@pytest.fixture(scope="module", params=CLAIMS)
def after_run_all(request, wheel, tmp_path_factory):
    """Where a notebook has stops to try, they come first, so that Run All must recover."""
    name, folder = request.param, tmp_path_factory.mktemp("alone")
    with started(load(name), folder, PYTHONPATH=str(wheel)) as kernel:
        STOPS.get(name, id)(kernel)
        check_outputs(kernel.run_all())
        kernel.type(f"assert lab.data('torus.txt').is_relative_to({str(wheel)!r})")
        yield name, kernel


def test_the_prose_holds(after_run_all):
    name, kernel = after_run_all
    kernel.type(CLAIMS[name])


def test_what_is_linked_to_is_kept(after_run_all):
    name, kernel = after_run_all
    pages = [o.get("data", {}).get("text/html", "") for c in kernel.cells for o in c.outputs]
    links = re.findall(r'href="(outputs/[^"]*)"', "".join(pages))
    assert links or name in ("00", "04")
    assert all((kernel.folder / link).is_file() for link in links)


def test_every_cell_runs_again_after_those_below_it(after_run_all):
    _, kernel = after_run_all
    for number in reversed(range(len(kernel.cells))):
        pictures = len(pictures_of(kernel.cells[number].outputs))
        assert len(pictures_of(kernel.run(number))) == pictures, kernel.cells[number].source


def test_each_exercise_can_be_done(after_run_all):
    name, kernel = after_run_all
    exercises, last_text = EXERCISES.get(name, []), kernel.texts[-1]
    assert len(re.findall(r"(?m)^\d\. ", last_text)) == len(exercises) >= (name != "00")
    for exercise in exercises:
        do_exercise(kernel, exercise)


@pytest.mark.parametrize(("name", "ranks"), [("02", 4), ("05", 3)])
def test_a_notebook_uses_every_engine_that_it_joins(name, ranks, tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    with (
        ipcluster_start(tmp_path, "-n", str(ranks), "--engines=mpi"),
        started(load(name), tmp_path) as kernel,
    ):
        check_outputs(kernel.run_all())
        kernel.type(f"assert cluster.joined and cluster.size == {ranks}")
