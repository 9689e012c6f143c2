"""Tab completion and type checkers see the names that are loaded on first use."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from test_docstrings import TOP_LEVEL, resolve

ROOT = Path(__file__).parent.parent
TOPICS = "anneal", "dropout", "selfplay"
NAMES = [name for name in TOP_LEVEL if name.startswith(TOPICS)]
IMPORT = f"from research_lib import {', '.join(TOPICS)}"


@pytest.fixture(autouse=True)
def back_ends(need_module):
    for name in "choix", "dimod", "numba", "torch":
        need_module(name)


def test_dir_lists_every_public_name_and_loads_none(run_python):
    code = f"""
        import json
        {IMPORT}
        print(json.dumps([f"{{t}}.{{name}}" for t in {TOPICS} for name in dir(globals()[t])]))
        assert not {{"dimod", "numba", "torch"}} & set(sys.modules)
    """
    assert sorted(json.loads(run_python(code).stdout)) == sorted(NAMES)


def test_mypy_knows_their_types_and_rejects_a_misspelt_one(need_module, tmp_path):
    need_module("mypy")
    misspelt = ["anneal.Samplr", "dropout.TorchDropuot", "selfplay.trian"]
    program = "\n".join([IMPORT, *(f"reveal_type({name})" for name in NAMES), *misspelt])
    # With no site packages, mypy does not spend a minute on PyTorch.
    options = ["--config-file=", "--no-site-packages", "--follow-imports=silent"]
    options += ["--no-implicit-reexport", f"--cache-dir={tmp_path}"]
    command = [sys.executable, "-m", "mypy", *options, "-c", program]
    said = subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout
    revealed = re.findall(r'Revealed type is "(.*)"', said)
    for name, signature in zip(NAMES, revealed, strict=True):
        assert signature.startswith(("def ", "Overload(")), name
        if isinstance(value := resolve(name), type):
            assert f"{value.__module__}.{value.__name__}" in signature.rpartition(" -> ")[2], name
    errors = [line for line in said.splitlines() if ": error: " in line]
    assert len(errors) == len(misspelt), said
    for name, error in zip(misspelt, errors, strict=True):
        assert f'has no attribute "{name.partition(".")[2]}"' in error
