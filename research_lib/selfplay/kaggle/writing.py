"""The text of a submission: the modules that it needs, the net's arrays, and the game's agent."""

import base64
import inspect
import io
import json
import re
from types import ModuleType
from typing import Any

import numpy as np

from ..games.kaggle.base import Submission
from ..nets import numpy_net
from ..search import rollouts, tree
from . import player

_TEMPLATE = '''\
"""A {title} agent, written by research_lib (format version 2). It needs NumPy alone."""

import base64
import io
import json
import types

import numpy as np

MODULES = {{}}


def module(name, source):
    """Kaggle takes one file, so each module is here as text. It sees those before it."""
    made = types.ModuleType(name)
    vars(made).update(MODULES, __name__="builtins")
    exec(compile(source, name, "exec"), vars(made))
    MODULES[name] = made
    return made


{modules}
SETTINGS = json.loads({settings!r})
PACKED = np.load(io.BytesIO(base64.b64decode("""
{arrays}
""")))
MEMBERS = [{{}} for _ in SETTINGS["chances"]]
for key in PACKED:
    MEMBERS[int(key.partition(" ")[0])][key.partition(" ")[2]] = PACKED[key]

player = player.Player(SETTINGS, MEMBERS)
{agent}
'''


def submission_text(
    title: str, own: Submission, settings: dict[str, Any], members: list[dict[str, Any]]
) -> str:
    """`settings` and `members` are as `Player` takes them."""
    packed = io.BytesIO()
    arrays = {f"{k} {name}": one[name] for k, one in enumerate(members) for name in one}
    np.savez_compressed(packed, **arrays)
    return _TEMPLATE.format(
        title=re.sub(r"[^\w ]", "", title),
        modules="\n".join(map(_embedded, [numpy_net, tree, rollouts, player, *own.modules])),
        settings=json.dumps(settings),
        arrays=base64.encodebytes(packed.getvalue()).decode(),
        agent=own.source,
    )


def _embedded(module: ModuleType) -> str:
    name = module.__name__.rpartition(".")[2]
    source = re.sub(r"^from \..*\n", "", inspect.getsource(module), flags=re.MULTILINE)
    return f"{name} = module({name!r}, r'''{source}''')\n"
