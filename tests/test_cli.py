import json
import re
import subprocess

import numpy as np
import pytest

from research_lib import anneal
from research_lib.cli import main, solve


@pytest.fixture
def triangle(tmp_path, kernel_device):
    path = tmp_path / "triangle.txt"
    path.write_text("3 3\n1 2 1\n2 3 2\n1 3 4\n")
    return str(path)


def test_solve_says_what_it_assumed(triangle, capsys):
    assert main(["solve", triangle, "--target", "6", "--time-limit", "100"]) == 0
    out = capsys.readouterr().out
    assert re.match(r"cut +6\n", out)
    assert "maximise, read as gset" in out


def test_a_target_may_be_negative_with_an_exponent(triangle, capsys):
    assert main(["solve", triangle, "--target", "-1e3"]) == 0
    assert "stopped at the target" in capsys.readouterr().out


def test_solve_as_json(triangle, capsys):
    assert main(["solve", triangle, "--sweeps", "20", "--sense", "min", "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert (report["value"], report["sense"], report["format"]) == (0, "min", "gset")
    assert report["state"] in ([0, 0, 0], [1, 1, 1])


def test_an_algorithm_is_chosen_and_named(triangle, opencl, capsys):
    flags = ["--sweeps", "20", "--algorithm", "tabu", "--device", opencl.name, "--json"]
    assert main(["solve", triangle, *flags]) == 0
    report = json.loads(capsys.readouterr().out)
    assert (report["value"], report["algorithm"]) == (6, "tabu")


def test_the_built_in_problem_is_the_documented_one():
    matrix = np.triu(np.random.default_rng(0).uniform(-1, 1, (4096, 4096))).astype("f4")
    assert np.array_equal(solve._built_in().couplings, anneal.qubo(matrix).couplings)


@pytest.mark.parametrize(
    ("text", "flags", "cause"),
    [
        ("2 2\n1 1 3\n1 2 4", [], "pass --format biqmac or --format gset"),
        ("1,250;0\n0;0", [], "pass --decimal , or --decimal ."),
        ("2\n1 1\n1 1 5\n1 1\n1 1 7", [], "pass --index 0 to --index 1"),
        ("1", ["--time-limit", "-1"], "must be a positive number"),
        ("1", ["--device", "cuda:99"], "cuda"),
    ],
)
def test_an_error_is_one_line_that_names_flags(tmp_path, capsys, text, flags, cause):
    (tmp_path / "q.txt").write_text(text)
    assert main(["solve", str(tmp_path / "q.txt"), *flags]) == 1
    out, err = capsys.readouterr()
    assert (out, err.count("\n")) == ("", 1)
    assert cause in err.lower()


def test_an_error_leaves_the_files_name_alone(capsys):
    assert main(["solve", "runs/index=3/q.txt"]) == 1
    assert capsys.readouterr().err == "research-lib: runs/index=3/q.txt: no such file\n"


@pytest.mark.parametrize(
    "words", ["solve --upper", "tiled --random 9 --upper", "tiled q.npy --instance=1"]
)
def test_a_flag_without_effect_is_refused(need_program, words):
    command = [need_program("research-lib"), *words.split()]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 1
    assert f"{command[-1].partition('=')[0]} needs" in done.stderr


def test_a_full_disk_is_one_line(need_program):
    with open("/dev/full", "w") as full:
        command = [need_program("research-lib"), "status"]
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert "No space" in done.stderr


def test_doctor_reports_what_works(opencl, need_program, capsys):
    need_program("mpiexec")
    assert main(["doctor"]) == 0
    out = capsys.readouterr().out
    assert re.search(r"^opencl:0 +ok", out, re.MULTILINE)
    assert re.search(r"^mpi +ok .*2 ranks", out, re.MULTILINE)


def test_doctor_says_how_to_get_what_is_missing(run_python):
    code = "from research_lib.cli import main; main(['doctor'])"
    out = run_python(code, hidden=["pyopencl", "cupy", "matplotlib", "torch", "mpi4py"]).stdout
    for name, extra in ("opencl", "pocl"), ("cuda", "cuda"), ("matplotlib", "plots"):
        assert re.search(rf'^{name} +missing .*pip install "\.\[{extra}\]"', out, re.MULTILINE)
    assert "takes numpy" in out


@pytest.fixture
def symmetric(tmp_path, opencl):
    """Counted once, the pair is worth taking alone: -3. Counted twice it would be -7."""
    np.save(tmp_path / "q.npy", [[2, -4, 0], [-4, -1, 5], [0, 5, 1]])
    return str(tmp_path / "q.npy")


def test_solve_with_upper_and_tempering(symmetric, capsys):
    assert main(["solve", symmetric, "--upper", "--tempering", "--sweeps", "50", "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert (report["value"], report["state"]) == (-3, [1, 1, 0])


def tiled(need_program, *flags):
    command = [need_program("mpiexec"), "-n", "2", need_program("research-lib"), "tiled", *flags]
    return subprocess.run(command, capture_output=True, text=True)


def test_tiled_under_mpiexec_prints_one_result(symmetric, need_program):
    done = tiled(need_program, symmetric, "--upper", "--grid", "2x1", "--replicas", "8", "--json")
    report = json.loads(done.stdout)
    assert (report["n"], report["sense"], report["labels"]) == (3, "min", None)
    assert (report["value"], report["state"]) == (-3, [1, 1, 0])


def test_tiled_refuses_at_once_what_cannot_fit(opencl, need_program):
    done = tiled(need_program, "--random", "2000000", "--json")
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1)
    assert "7,45" in done.stderr  # GiB


@pytest.mark.parametrize("ctrl_c", ["default_int_handler", "SIG_IGN"], ids=["front", "background"])
def test_tiled_keeps_its_best_at_sigterm(opencl, run_ranks, tmp_path, ctrl_c):
    path = tmp_path / "run.npz"
    code = f"""
        import os, signal, threading, time
        from research_lib import cli
        from research_lib.anneal.tiled.mpi import run

        def stop():
            while not os.path.exists({str(path)!r}):
                time.sleep(0.01)
            os.kill(os.getpid(), signal.SIGTERM)

        run.CHECKPOINT_SECONDS = 0
        signal.signal(signal.SIGINT, signal.{ctrl_c})
        if comm.rank == 0:
            threading.Thread(target=stop, daemon=True).start()
        flags = ["--random", "64", "--sweeps", "100000", "--checkpoint", {str(path)!r}]
        assert cli.main(["tiled", *flags, "--json"]) == 130
    """
    report = json.loads(run_ranks(code).stdout)
    assert (report["stop_reason"], len(report["state"])) == ("interrupted", 64)


@pytest.fixture
def impossible(tmp_path):
    path = tmp_path / "impossible.opb"
    path.write_text("max: +1 x1 ;\n+1 x1 +1 x2 >= 4 ;\n+1 x1 >= 0 ;\n+1 x2 >= 2 ;\n")
    return str(path)


QUICKLY = "--sweeps", "20", "--device", "numpy"


def test_with_no_feasible_state_solve_says_so_and_fails(impossible, capsys):
    assert main(["solve", impossible, *QUICKLY]) == 3
    out, err = capsys.readouterr()
    assert "no feasible state was found" in out
    assert "2 constraints: 0 by 2, 2 by 1" in out
    assert err.endswith(
        "no feasible state was found: the best breaks constraint 0 by 2, and 1 more\n"
    )
    assert main(["solve", impossible, *QUICKLY, "--json"]) == 3
    report = json.loads(capsys.readouterr().out)
    assert (report["feasible"], report["violations"]) == (False, {"0": 2, "2": 1})


@pytest.mark.parametrize(
    ("names", "keys"),
    [(["a", ("b", 1)], ["a", '["b", 1]']), ([1, "1"], ["1", '"1"'])],
    ids=["a tuple", "alike as text"],
)
def test_broken_soft_constraints_are_no_failure(need_module, tmp_path, capsys, names, keys):
    dimod = need_module("dimod")
    model = dimod.ConstrainedQuadraticModel()
    for name in names:
        model.add_constraint(dimod.Binary("x") >= 2, label=name, weight=1)
    anneal.write(anneal.from_dimod(model), tmp_path / "soft.coo")
    assert main(["solve", str(tmp_path / "soft.coo"), *QUICKLY, "--json"]) == 0
    out, err = capsys.readouterr()
    report = json.loads(out)
    assert (report["feasible"], report["violations"], err) == (True, dict.fromkeys(keys, 1), "")


def test_tiled_refuses_constraints(impossible, need_program):
    done = tiled(need_program, impossible)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1)
    assert "use `research-lib solve`" in done.stderr
