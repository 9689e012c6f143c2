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
    for folder in "notebooks", "data":
        shutil.copytree(ROOT / folder, home / folder)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    options = [
        f"--no-browser --port={port} --ServerApp.root_dir={home}",
        "--LabApp.expose_app_in_browser=True --LabApp.news_url=None",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    ]
    private = dict.fromkeys(["JUPYTER_RUNTIME_DIR", "JUPYTERLAB_WORKSPACES_DIR"], str(home))
    with running(["make", "lab", f"ARGS={' '.join(options)}"], MPLBACKEND="", **private) as make:
        server = wait_for(make, lambda: json.loads(next(home.glob("jps*.json")).read_text()))
        wait_for(make, lambda: socket.create_connection(("127.0.0.1", port)).close())
        yield server


def test_make_lab_serves_the_notebooks_on_loopback_behind_a_token(lab):
    assert lab["hostname"] == "127.0.0.1"
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    url = f"{lab['url']}api/contents/notebooks"
    assert b"05_tiled_annealing.ipynb" in direct.open(f"{url}?token={lab['token']}").read()
    with pytest.raises(urllib.error.HTTPError, match="403"):
        direct.open(url)


def test_a_notebook_runs_in_a_real_browser(lab, need_module, need_program):
    panel = "jupyterapp.shell.currentWidget"
    with need_module("playwright.sync_api").sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=need_program("chromium")).new_page()
        page.set_default_timeout(400_000)
        page.goto(f"{lab['url']}lab/tree/notebooks/04_opencl_dropout.ipynb?token={lab['token']}")
        page.wait_for_function(f"window.{panel}?.sessionContext?.session?.kernel?.status == 'idle'")
        page.evaluate("jupyterapp.commands.execute('notebook:clear-all-cell-outputs')")
        page.evaluate("void jupyterapp.commands.execute('notebook:run-all-cells')")
        cells = f"{panel}.model.toJSON().cells.filter(cell => cell.cell_type == 'code')"
        failed = "cell => cell.outputs.some(output => output.output_type == 'error')"
        ended = f"{cells}.at(-1).execution_count || {cells}.some({failed})"
        page.wait_for_function(ended, polling=1000)
        outputs = [output for cell in page.evaluate(cells) for output in cell["outputs"]]
        assert not [o for o in outputs if o["output_type"] == "error" or o.get("name") == "stderr"]
        assert sum("image/png" in output.get("data", {}) for output in outputs) >= 4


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
