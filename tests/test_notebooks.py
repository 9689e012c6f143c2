"""The notebooks as they are saved, and the code in the docs."""

import ast
import re
import shutil
import statistics
from pathlib import Path

import pytest
from notebook_kernel import NOTEBOOKS, check_outputs, load

from research_lib.compute.source import assemble

ROOT = Path(__file__).parent.parent
NAMES = sorted(path.stem for path in NOTEBOOKS.glob("*.ipynb"))
notebooks = pytest.mark.parametrize("name", NAMES)
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLE = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)


def sources(name, kind):
    return [cell.source for cell in load(name).cells if cell.cell_type == kind]


@notebooks
def test_notebook_is_saved_from_one_clean_run(name):
    cells = [cell for cell in load(name).cells if cell.cell_type == "code"]
    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1))
    check_outputs([output for cell in cells for output in cell.outputs])


@pytest.mark.parametrize("name", NAMES[1:])
def test_cells_are_short(name):
    assert statistics.median(len(code.splitlines()) for code in sources(name, "code")) <= 6


def bound_names(node):
    """Those that the code sets in its own scope."""
    if isinstance(node, ast.FunctionDef | ast.ClassDef):
        yield node.name
    elif isinstance(node, ast.alias):
        yield node.asname or node.name
    elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
        yield node.id
    elif not isinstance(node, ast.Lambda | ast.comprehension):
        for child in ast.iter_child_nodes(node):
            yield from bound_names(child)


@notebooks
def test_no_two_cells_set_the_same_name(name):
    seen = set()
    for code in sources(name, "code"):
        tree = ast.parse(code.removeprefix("%%px"))
        own = {(code.startswith("%%px"), each) for each in bound_names(tree) if each != "_"}
        assert not own & seen
        seen |= own


@notebooks
def test_links_lead_to_files_and_on_to_another_notebook_and_the_manual(name):
    texts = sources(name, "markdown")
    targets = re.findall(r"(?<!!)\[[^\]]*\]\((?!https:|attachment:)([^)#]+)", "\n".join(texts))
    assert not [target for target in targets if not (NOTEBOOKS / target).is_file()]
    assert re.search(r"\*\*Next:\*\* \[.*\.ipynb\).*\*\*Manual:\*\* .*\.\./docs/", texts[-1])


def test_the_start_page_has_each_notebook_with_its_picture_and_time():
    (table,) = [cell for cell in load("00").cells if "attachments" in cell]
    rows = re.findall(r"attachment:(\w+)\.png.*\((\w+)\.ipynb\).* \d&nbsp;min \|", table.source)
    assert rows == [(name, name) for name in NAMES[1:]]
    assert sorted(table.attachments) == [f"{name}.png" for name in NAMES[1:]]


def test_nvrtc_compiles_the_notebooks_kernels(compile_for_cuda):
    for path in (ROOT / "research_lib/lab/kernels").iterdir():
        assert compile_for_cuda(assemble(path, 1, {"ROW": "i16"})).startswith(b"\x7fELF")


@pytest.mark.parametrize(
    "page", [p for p in PAGES if EXAMPLE.search(p.read_text("utf-8"))], ids=lambda p: p.name
)
@pytest.mark.slow
def test_examples_in_the_docs_run(page, opencl, run_python, tmp_path):
    shutil.copytree(ROOT / "data", tmp_path / "data")
    examples = EXAMPLE.findall(page.read_text("utf-8"))
    code = "\n".join([f"import os; os.chdir({str(tmp_path)!r})", *examples])
    assert run_python(code).stderr == ""
