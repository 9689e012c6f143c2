"""`?` is enough to use a public name: it explains each parameter, and its example runs."""

import dataclasses
import doctest
import importlib
import inspect
import re
import runpy

import pytest
from numpydoc.docscrape import NumpyDocString
from test_public_names import RECORD

NAMES = [line for line in RECORD.read_text("utf-8").split("\n") if re.fullmatch(r"[\w.]+", line)]
TOP_LEVEL = [name for name in NAMES if name.count(".") == 1]


def resolve(name):
    topic, attribute = name.split(".")
    return getattr(importlib.import_module(f"research_lib.{topic}"), attribute)


def described(value, *sections):
    parsed = NumpyDocString(inspect.getdoc(value) or "")
    entries = [entry for section in sections for entry in parsed[section] if entry.desc]
    return {
        name.strip(" *\\") for entry in entries for name in (entry.name or entry.type).split(",")
    }


def parameters(function):
    return {name for name in inspect.signature(function).parameters if name[0] != "_"} - {"self"}


def members(name, value):
    own = [member.split(".")[2] for member in NAMES if member.startswith(f"{name}.")]
    return {member: getattr(value, member, None) for member in own}


@pytest.fixture(params=[name for name in TOP_LEVEL if not name.split(".")[1].isupper()])
def public(request, need_module):
    for module in "dimod", "torch":
        need_module(module)
    return request.param, resolve(request.param)


def test_the_docstring_explains_every_parameter_and_member(public):
    name, value = public
    told = described(value, "Parameters", "Attributes")
    # A class that users never make themselves lists its attributes alone.
    if not inspect.isclass(value) or described(value, "Parameters"):
        assert parameters(value) <= told
    if dataclasses.is_dataclass(value):
        assert parameters(value) <= told
    for member, attribute in members(name, value).items():
        if inspect.isroutine(attribute) and callable(attribute):
            assert inspect.getdoc(attribute), member
            assert parameters(attribute) <= described(attribute, "Parameters"), member
        elif member not in told:
            assert hasattr(attribute, "fget") or hasattr(attribute, "func"), member
            assert inspect.getdoc(attribute), member


def test_the_api_reference_finds_every_public_name(need_module):
    for module in "dimod", "sphinx", "torch":
        need_module(module)
    conf = runpy.run_path(str(RECORD.parent.parent / "docs/conf.py"))
    found = [
        f"{topic.__name__.removeprefix('research_lib.')}.{name}"
        for topic in conf["topics"]()
        for name in conf["public_names"](topic)
    ]
    assert sorted(found) == sorted(TOP_LEVEL)


def test_the_examples_run(public, opencl, tmp_path, monkeypatch):
    name, value = public
    monkeypatch.chdir(tmp_path)
    found = [test for test in doctest.DocTestFinder().find(value, name, globs={}) if test.examples]
    assert name in [test.name for test in found], "it has no example"
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    assert not sum(runner.run(test).failed for test in found)
