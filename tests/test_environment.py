"""The commands that the README gives for the environment."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
import urllib.error
import urllib.request
from contextlib import contextmanager
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
BIN = Path(sys.executable).parent


@contextmanager
def running(command, **environment):
    environment = os.environ | {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"} | environment
    options = {"stdin": subprocess.DEVNULL, "start_new_session": True}
    with subprocess.Popen(command, cwd=ROOT, env=environment, **options) as process:
        try:
            yield process
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGTERM)


def wait_for(process, attempt):
    for _ in range(600):
        assert process.poll() is None
        try:
            return attempt()
        except (OSError, StopIteration, json.JSONDecodeError):
            time.sleep(0.2)
    pytest.fail("it did not start in two minutes")


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    """`make lab`, on a copy of the notebooks, since JupyterLab saves what it runs."""
    if Path(sys.prefix).resolve() != (ROOT / ".venv").resolve():
        pytest.skip("make lab would build .venv, which these tests are not running in")
    home = tmp_path_factory.mktemp("lab")
    for folder in "notebooks", "docs":
        shutil.copytree(ROOT / folder, home / folder, ignore=shutil.ignore_patterns("outputs"))
    shutil.copy(ROOT / "README.md", home)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    options = [
        f"--no-browser --port={port} --ServerApp.root_dir={home}",
        "--LabApp.expose_app_in_browser=True --LabApp.news_url=None",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    ]
    folders = "JUPYTER_RUNTIME_DIR", "JUPYTERLAB_SETTINGS_DIR", "JUPYTERLAB_WORKSPACES_DIR"
    private = dict.fromkeys(folders, str(home))
    with running(["make", "lab", f"ARGS={' '.join(options)}"], MPLBACKEND="", **private) as make:
        server = wait_for(make, lambda: json.loads(next(home.glob("jps*.json")).read_text()))
        wait_for(make, lambda: socket.create_connection(("127.0.0.1", server["port"])).close())
        yield server


@pytest.mark.slow
def test_make_lab_serves_the_notebooks_on_loopback_behind_a_token(lab):
    assert lab["hostname"] == "127.0.0.1"
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    url = f"{lab['url']}api/contents/notebooks"
    assert b"05_tiled_annealing.ipynb" in direct.open(f"{url}?token={lab['token']}").read()
    with pytest.raises(urllib.error.HTTPError, match="403"):
        direct.open(url)


PANEL = "window.jupyterapp?.shell.currentWidget"  # the app is not there until its extensions load
CELLS = f"{PANEL}.model.toJSON().cells.filter(cell => cell.cell_type == 'code')"


def wait_for_notebook(page, name):
    page.wait_for_function(f"{PANEL}?.context?.path == 'notebooks/{name}.ipynb'")
    page.wait_for_function(f"{PANEL}.sessionContext.session?.kernel?.status == 'idle'")


def scroll_to(page, text):
    """JupyterLab builds only the cells that are in view. Returns the first that has the text."""
    find = "cell => cell.model.sharedModel.getSource().includes(text)"
    go = "notebook.activeCellIndex = k; return notebook.scrollToItem(k, 'start')"
    names = f"const notebook = {PANEL}.content, k = notebook.widgets.findIndex({find})"
    page.evaluate(f"text => {{ {names}; {go} }}", text)
    return page.locator(".jp-NotebookPanel:visible .jp-Cell.jp-mod-active")


@pytest.mark.slow
def test_a_reader_arrives_follows_links_runs_slides_and_stops(lab, need_module, need_program):
    with need_module("playwright.sync_api").sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=need_program("chromium")).new_page()
        page.set_default_timeout(200_000)
        page.goto(f"{lab['url']}?token={lab['token']}")
        wait_for_notebook(page, "00_start")

        scroll_to(page, "**Manual:**").get_by_role("link", name="README").click()
        page.locator(".jp-MarkdownViewer:visible").get_by_role("link", name="pause").first.click()
        page.locator(".jp-MarkdownViewer:visible h1", has_text="Pausing").wait_for()
        page.evaluate(
            "void jupyterapp.commands.execute('docmanager:open', {path: 'docs/tiled.md'})"
        )
        page.locator(".jp-MarkdownViewer:visible h1", has_text="Tile").wait_for()

        page.locator(".lm-DockPanel-tabBar").get_by_text("00_start.ipynb").click()
        table = scroll_to(page, "## The notebooks")
        assert table.locator("img").first.evaluate("picture => picture.naturalWidth")
        table.get_by_role("link", name="09 Simulated annealing").click()
        wait_for_notebook(page, "09_annealing")

        scroll_to(page, "SECONDS = 2")
        setting = f"{PANEL}.content.activeCell.model.sharedModel"
        page.evaluate(f"{setting}.setSource({setting}.getSource() + '00')")
        page.evaluate("jupyterapp.commands.execute('notebook:clear-all-cell-outputs')")
        page.evaluate("void jupyterapp.commands.execute('notebook:run-all-cells')")
        outputs = f"{CELLS}.flatMap(cell => cell.outputs)"
        failed = f"{outputs}.some(output => output.output_type == 'error')"
        reached = f"{CELLS}.find(cell => cell.source.includes('read(PATH)')).execution_count"
        page.wait_for_function(f"{reached} || {failed}", polling=500)
        search = scroll_to(page, "time_limit=SECONDS")
        search.get_by_text("annealing").wait_for()
        page.locator("[data-command='notebook:interrupt-kernel']:visible").first.click()
        search.get_by_text("Stopped before the end of the cell. It had set result.").wait_for()
        wait_for_notebook(page, "09_annealing")
        assert page.evaluate(CELLS)[-1]["execution_count"] is None
        shown = page.evaluate(outputs)
        assert len([o for o in shown if "ename" in o or o.get("name") == "stderr"]) == 1
        assert sum("image/png" in output.get("data", {}) for output in shown) >= 10

        cell = scroll_to(page, "lab.slider")
        before = cell.locator("img").get_attribute("src")
        cell.locator(".noUi-handle").press("ArrowLeft")
        differs = "([cell, old]) => (cell.querySelector('img')?.src ?? old) != old"
        page.wait_for_function(differs, arg=[cell.element_handle(), before])


@pytest.mark.slow
def test_ipcluster_start_gives_engines_that_have_the_package(need_program, need_module, tmp_path):
    parallel, profile = need_module("ipyparallel"), tmp_path / "profile_default"
    with running(
        [need_program("ipcluster"), "start", "-n", "2"], IPYTHONDIR=str(tmp_path)
    ) as cluster:
        connection = profile / "security/ipcontroller-client.json"
        wait_for(cluster, lambda: json.loads(connection.read_text()))
        with parallel.Client(str(connection), profile_dir=str(profile)) as client:
            client.wait_for_engines(2, timeout=120, interactive=False)
            client[:].execute(
                "from research_lib import anneal; n = anneal.qubo([[1]]).n", block=True
            )
            assert client[:]["n"] == [1, 1]
        cluster.send_signal(signal.SIGINT)
        cluster.wait(60)


# Stands in for .venv's Python. Its pip only keeps a log, and lists what the test says it can find.
PYTHON_WITH_FAKE_PIP = """#!/bin/bash
[ "$1" = -m ] || exec "$REAL_PYTHON" -S "$@"
shift 2
case "$*" in
    "index "*--index-url*) echo "Available versions: $ON_TORCH_INDEX" ;;
    "index "*) echo "Available versions: $ON_OWN_INDEX" ;;
    "pip "*) echo "uv $*" >>pip.log && [ -n "$ON_TORCH_INDEX" ] ;;
    "show "*) [[ $INSTALLED = *$2* ]] ;;
    *) echo "$*" >>pip.log ;;
esac
"""


@pytest.fixture
def pip_route(tmp_path):
    """Runs make-env.sh. Returns what it said, and what it had pip do."""
    for name in (
        "scripts/make-env.sh",
        "research_lib/__init__.py",
        "research_lib/_support/extras.py",
    ):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        shutil.copy(ROOT / name, tmp_path / name)
    programs = tmp_path / ".venv/bin"
    programs.mkdir(parents=True)

    def run(driver="N/A", torch=None, own="2.16.0", cpu_index="", installed="", mirror="MIRROR"):
        smi = f"#!/bin/sh\necho CUDA Version: {driver}"
        for name, text in {"python": PYTHON_WITH_FAKE_PIP, "pip": "", "nvidia-smi": smi}.items():
            (programs / name).write_text(text)
            (programs / name).chmod(0o755)
        (tmp_path / "torch.py").write_text(f"class version: cuda = {torch!r}")
        environment = {
            "PATH": f"{programs}{os.pathsep}{os.environ['PATH']}",
            "INSTALLER": "pip",
            "TORCH_INDEX": mirror,
            "REAL_PYTHON": sys.executable,
            "PYTHON": sys.executable,
            "ON_OWN_INDEX": own,
            "ON_TORCH_INDEX": cpu_index,
            "INSTALLED": installed,
        }
        said = subprocess.check_output(
            ["bash", "scripts/make-env.sh"], cwd=tmp_path, env=environment, text=True
        )
        return said, (tmp_path / "pip.log").read_text().replace(" --quiet", "").splitlines()

    return run


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere PyPI's PyTorch has no CUDA")
@pytest.mark.parametrize(
    ("machine", "first_step", "extra", "words"),
    [
        (
            {"own": "2.16.0, 2.13.0+cpu, 2.9.1+cpu"},
            "install --no-deps torch==2.13.0+cpu",
            "cuda",
            "No NVIDIA GPU",
        ),
        (
            {"own": "2.16.0, 2.3.1+cpu", "cpu_index": "2.16.1, 2.16.0+cpu"},
            "install --no-deps --index-url MIRROR torch==2.16.0+cpu",
            "cuda",
            "No NVIDIA GPU",
        ),
        ({"torch": "13.0"}, "install --editable", "cuda13", "several GB"),
        ({"driver": "12.4", "torch": "12.8"}, "install torch>=2.4,<2.11", "cuda", "CUDA 12"),
        ({"driver": "13.0", "torch": "13.0", "own": "2.13.0+cpu"}, "install --edit", "cuda13", ""),
        ({"installed": "torch", "own": "2.13.0+cpu"}, "install --editable", "cuda", ""),
    ],
)
def test_the_pip_route_fits_pytorch_and_cupy_to_the_machine(
    pip_route, machine, first_step, extra, words
):
    said, steps = pip_route(**machine)
    assert steps[0].startswith(first_step)
    assert steps[-2].endswith(f",{extra}]")
    assert words in said
    assert ("several GB" in said) == (words == "several GB")
    assert not [step for step in steps if step.startswith("uninstall")]


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere PyPI's PyTorch has no CUDA")
@pytest.mark.parametrize("cpu_index", ["2.16.0+cpu", ""], ids=["reached", "out of reach"])
def test_with_no_mirror_uv_looks_for_a_pytorch_for_cpus(pip_route, cpu_index):
    said, steps = pip_route(mirror="", cpu_index=cpu_index)
    assert steps[0] == "install uv"
    assert steps[1].endswith("--torch-backend cpu torch>=2.4")
    assert ("several GB" in said) == (not cpu_index)


def test_an_update_never_leaves_two_cupys(pip_route):
    _, steps = pip_route(torch="13.0", installed="torch cupy-cuda12x")
    assert steps[-3] == "uninstall --yes cupy-cuda12x cupy-cuda13x"
    assert steps[-2].endswith(",cuda13]")
