"""What is public is a promise. Lines may join public_names.txt, and none may leave it.

To record new names, run this file: python tests/test_public_names.py
"""

import argparse
import dataclasses
import importlib
import inspect
import pkgutil
import re
from pathlib import Path

from research_lib import cli

RECORD = Path(__file__).with_name("public_names.txt")
MODULES = "anneal compute dropout lab pause plots selfplay shogi trace transfer".split()  # noqa: SIM905
# Public, but left out of __all__ so that `import *` needs no extra.
NEED_AN_EXTRA = {
    "anneal": ["Sampler"],
    "dropout": ["TorchDropout"],
    "pause": ["HuggingFaceCallback", "LightningCallback"],
}


def parameters(name, function):
    """A line for each, so that a new optional one changes no other line."""
    for place, parameter in enumerate(inspect.signature(function).parameters.values()):
        where = "keyword" if parameter.kind >= parameter.KEYWORD_ONLY else place
        text = str(parameter.replace(annotation=parameter.empty))
        yield f"{name}({where}: {re.sub('<object object .*>', '...', text)})"


def describe(name, value):
    yield name
    if inspect.isroutine(value) and callable(value):
        yield from (line for line in parameters(name, value) if not line.endswith(": self)"))
    elif inspect.isclass(value):
        own = [base for base in value.__mro__ if base.__module__.startswith("research_lib")]
        if any({"__init__", "_fields"} & set(vars(base)) for base in own):
            yield from parameters(name, value)
        members = {member for base in own for member in vars(base)}
        if dataclasses.is_dataclass(value):
            members |= {field.name for field in dataclasses.fields(value)}
        for member in sorted(member for member in members if member[0] != "_"):
            yield from describe(f"{name}.{member}", getattr(value, member, None))


def public_names():
    for topic in MODULES:
        module = importlib.import_module(f"research_lib.{topic}")
        for name in sorted({*module.__all__, *NEED_AN_EXTRA.get(topic, [])}):
            yield from describe(f"{topic}.{name}", getattr(module, name))
    for command in (m.name for m in pkgutil.iter_modules(cli.__path__) if m.name[0] != "_"):
        parser = argparse.ArgumentParser(add_help=False)
        importlib.import_module(f"research_lib.cli.{command}").add_arguments(parser)
        yield from flags(f"research-lib {command}", parser)


def flags(command, parser):
    yield command
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for name, inner in action.choices.items():
                yield from flags(f"{command} {name}", inner)
        elif not isinstance(action, argparse._HelpAction):
            for flag in action.option_strings or [action.dest.upper()]:
                yield f"{command} {flag}"


def still_served(found):
    """A parameter that has a place still serves as a keyword, and `**` serves under any name."""
    by_keyword = {re.sub(r"\(\d+: ", "(keyword: ", line) for line in found}
    return {re.sub(r"\*\*\w+", "**", line) for line in found | by_keyword}


def lost(recorded, found):
    served = still_served(found)
    return {line for line in recorded if re.sub(r"\*\*\w+", "**", line) not in served}


def test_the_public_interface_is_the_recorded_one(need_module):
    for name in "dimod", "torch":
        need_module(name)
    recorded, found = set(RECORD.read_text("utf-8").splitlines()), set(public_names())
    assert not lost(recorded, found), "these would break users' programs"
    assert not found - recorded, "these are new: record them, or make them private"


if __name__ == "__main__":
    lines = dict.fromkeys([*RECORD.read_text("utf-8").splitlines(), *public_names()])
    RECORD.write_text("".join(f"{line}\n" for line in lines), "utf-8")
