"""Sphinx's settings, for `make docs`. The source folder is the checkout, and the README its front.

The pages are written for a code host, so their table of contents is added here. The API reference
is written to docs/api/ from each topic's own list of public names.
"""

import functools
import importlib
import inspect
import pkgutil
import re
from pathlib import Path

from sphinx import addnodes

import research_lib

DOCS = Path(__file__).parent
API = DOCS / "api"

project = "research_lib"
root_doc = "README"
include_patterns = ["README.md", "docs/**"]
exclude_patterns = [".*", "build"]
extensions = ["myst_parser", "numpydoc", "sphinx.ext.autodoc", "sphinx.ext.autosummary"]
default_role = "py:obj"
smartquotes = False
myst_heading_anchors = 4
autodoc_typehints = "none"
autosummary_generate = False
numpydoc_show_class_members = False
toc_object_entries_show_parents = "hide"
html_theme = "furo"
html_title = project
html_copy_source = False
html_show_copyright = False


def topics():
    for found in pkgutil.iter_modules(research_lib.__path__):
        if found.name[0] != "_" and found.name not in ("cli", "tests"):
            yield importlib.import_module(f"research_lib.{found.name}")


def public_names(topic):
    """A topic with lazy names has a `__dir__`, which also lists those that need an extra."""
    return sorted(dir(topic) if "__dir__" in vars(topic) else topic.__all__, key=str.lower)


def members(cls):
    """Its methods and properties, but for those that it has from another library."""
    kinds = property, functools.cached_property, classmethod, staticmethod
    own = [base for base in cls.__mro__ if base.__module__.startswith("research_lib")]
    found = {name: value for base in reversed(own) for name, value in vars(base).items()}
    return [
        name
        for name, value in found.items()
        if name[0] != "_" and (inspect.isfunction(value) or isinstance(value, kinds))
    ]


def directive(name, value):
    if not callable(value):  # autodata would give it the docstring of its type
        return f".. data:: {name}\n   :value: {value!r}"
    if not inspect.isclass(value):
        return f".. autofunction:: {name}"
    listed = ", ".join(members(value))
    return f".. autoclass:: {name}" + (f"\n   :members: {listed}" if listed else "")


def write_page(name, title, *blocks):
    API.mkdir(exist_ok=True)
    text = "\n\n".join([f"{title}\n{'=' * len(title)}", *blocks])
    (API / f"{name}.rst").write_text(text + "\n", encoding="utf-8")


def write_reference(app, config):
    for topic in topics():
        short, names = topic.__name__.rpartition(".")[2], public_names(topic)
        table = "\n   ".join([".. autosummary::", ":signatures: none", "", *names])
        pages = "\n   ".join([".. toctree::", ":hidden:", "", *(page(short, n) for n in names)])
        write_page(short, short, f".. automodule:: {topic.__name__}", table, pages)
        for name in names:
            within = f".. currentmodule:: {topic.__name__}"
            entry = directive(name, getattr(topic, name))
            write_page(page(short, name), f"{short}.{name}", within, entry)


def page(topic, name):
    """Some file systems cannot tell `Payoff` from `payoff`."""
    return f"{topic}.{name}" + ("-class" if name[0].isupper() and not name.isupper() else "")


def add_contents(app, name, source):
    """The manual's pages come in the order in which the README first links to them."""
    if name != root_doc:
        return
    linked = re.findall(r"\]\((docs/[\w-]+)\.md", source[0])
    manual = dict.fromkeys([*linked, *(f"docs/{path.stem}" for path in sorted(DOCS.glob("*.md")))])
    reference = [f"docs/api/{topic.__name__.rpartition('.')[2]}" for topic in topics()]
    for caption, pages in ("Manual", manual), ("API reference", reference):
        options = ["```{toctree}", ":hidden:", f":caption: {caption}"]
        source[0] += "\n".join(["", *options, "", *pages, "```", ""])


def unlink_folders(app, doctree):
    """A link to a source file becomes a download. A folder cannot, so only its text stays."""
    here = Path(app.env.doc2path(app.env.docname)).parent
    for link in list(doctree.findall(addnodes.pending_xref)):
        if link["reftype"] == "myst" and (here / link["reftarget"]).is_dir():
            link.replace_self(link.children)


def link_to_manual(app, what, name, value, options, lines):
    """Docstrings name pages as "docs/anneal.md", for readers of the source."""
    lines[:] = [re.sub(r"(?<!\S)(docs/[\w-]+)\.md\b", r":doc:`/\1`", line) for line in lines]


def setup(app):
    app.connect("config-inited", write_reference)
    app.connect("source-read", add_contents)
    app.connect("doctree-read", unlink_folders)
    app.connect("autodoc-process-docstring", link_to_manual)
