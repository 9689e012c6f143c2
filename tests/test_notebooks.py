"""The notebooks, and the code in the docs, run."""

import json
import re
import shutil
from pathlib import Path

import pytest

from research_lib.compute.source import assemble

ROOT = Path(__file__).parent.parent
notebooks = pytest.mark.parametrize(
    "path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.stem
)
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLE = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)


def check_outputs(notebook):
    cells = [cell for cell in notebook["cells"] if cell["cell_type"] == "code"]
    assert [cell["execution_count"] for cell in cells] == list(range(1, len(cells) + 1))
    outputs = [output for cell in cells for output in cell["outputs"]]
    assert not [o for o in outputs if o["output_type"] == "error" or o.get("name") == "stderr"]
    texts = json.dumps([[o.get("text"), o.get("data", {}).get("text/plain")] for o in outputs])
    assert not re.search(r"/(home|root|tmp|work|Users)/", texts)


@notebooks
def test_notebook_is_saved_from_one_clean_run(path):
    check_outputs(json.loads(path.read_text(encoding="utf-8")))


@pytest.mark.slow
@notebooks
def test_notebook_runs_without_the_public_data(path, opencl, need_module, monkeypatch):
    for name in "RESEARCH_LIB_DATA", "MPLBACKEND":
        monkeypatch.delenv(name, raising=False)
    notebook = need_module("nbformat").read(path, as_version=4)
    need_module("nbclient").execute(notebook, cwd=path.parent)
    check_outputs(notebook)


def test_nvrtc_compiles_the_notebooks_kernel(compile_for_cuda):
    source = assemble(ROOT / "notebooks/kernels/plain_anneal.cl", 1, {"ROW": "i16"})
    assert compile_for_cuda(source).startswith(b"\x7fELF")


@pytest.mark.parametrize(
    "page", [p for p in PAGES if EXAMPLE.search(p.read_text("utf-8"))], ids=lambda p: p.name
)
@pytest.mark.slow
def test_examples_in_the_docs_run(page, opencl, run_python, tmp_path):
    shutil.copytree(ROOT / "data", tmp_path / "data")
    examples = EXAMPLE.findall(page.read_text("utf-8"))
    code = "\n".join([f"import os; os.chdir({str(tmp_path)!r})", *examples])
    assert run_python(code).stderr == ""
