"""Writing a Hungry Geese net as one file for Kaggle, which needs only NumPy."""

import ast
import base64
import inspect
import io
import json
import os
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from .._support.files import atomic_write
from . import nets, numpy_net, weights
from .agents import NetAgent, NetSource, Stable, is_weights_file
from .games import make_game
from .games.geese import Geese, HandyRLGeese, HungryGeese, view
from .games.geese.rules import Ponds
from .interrupts import interruptible, raise_if_interrupted
from .run import Run
from .seeds import seeded

_MAX_BYTES = 100 * 2**20
_HANDYRL_NAMES = ("HungryGeese", "handyrl.envs.kaggle.hungry_geese")
_HEADER = '''\
"""A Hungry Geese agent, written by research_lib (format version 1). It needs NumPy alone."""

from __future__ import annotations

import base64
import io
import json
import math
from typing import Any

import numpy as np
'''
_AGENT = '''
PROGRAM = json.loads({program!r})
ARRAYS = dict(np.load(io.BytesIO(base64.b64decode("""
{arrays}
"""))))
LAST_SEEN = {{}}  # by seat, as one copy of this file may play several


def agent(observation, configuration=None):
    seat, step, geese = observation["index"], observation["step"], observation["geese"]
    if len(geese) > SEATS or len(observation["food"]) > 2 or (
        configuration and (configuration["rows"], configuration["columns"]) != (ROWS, COLUMNS)
    ):
        raise ValueError("this agent plays up to 4 geese and 2 foods on 7 by 11 cells")
    # Kaggle does not tell an agent its last move, so it is read off the last position.
    last_step, last_geese = LAST_SEEN.get(seat, (None, None))
    LAST_SEEN[seat] = step, [list(goose) for goose in geese]
    arrays = position(geese, observation["food"], step, last_step == step - 1 and last_geese)
    seen, legal = {view}([seat], *arrays)
    logits = run_program(PROGRAM, ARRAYS, seen.astype(np.float32) / ONE)[0]
    action = int(np.argmax(np.where(legal[0], logits, -np.inf)))
    return DIRECTIONS[{direction}]
'''
_VIEWS = {
    HungryGeese.name: ("own_view", "(max(arrays[2][0, seat], 0) + action + 3) % 4"),
    HandyRLGeese.name: ("handyrl_view", "HANDYRL_DIRECTIONS[action]"),
}


@interruptible()
def export(
    run: Run | str | os.PathLike[str],
    out: str | os.PathLike[str] = "submission.py",
    *,
    epoch: int | None = None,
    net: NetSource = None,
) -> Path:
    """From a run, its folder or a .pth file. The NumPy copy is first checked against torch."""
    if Path(out).suffix != ".py":
        raise ValueError(f"{out}: Kaggle needs a file whose name ends in .py")
    agent = _agent(run, epoch, net)
    if nets.first_hidden(agent.net, 1, nets.CPU) is not None:
        raise ValueError("a recurrent net cannot be exported")
    policy, positions = _Policy(agent.net).eval(), _some_positions(agent.view)
    program, arrays = _record(policy, positions[:1])
    _check(policy, program, arrays, positions)
    packed = io.BytesIO()
    np.savez_compressed(packed, **arrays)
    name, direction = _VIEWS[agent.view.name]
    text = _HEADER + _body(view) + _body(numpy_net)
    text += _AGENT.format(
        program=json.dumps(program),
        arrays=base64.encodebytes(packed.getvalue()).decode(),
        view=name,
        direction=direction,
    )
    if len(text) > _MAX_BYTES:
        raise ValueError(f"the submission would be past Kaggle's limit, {_MAX_BYTES:,} bytes")
    raise_if_interrupted()
    with atomic_write(out) as file:
        file.write(text.encode())
    return Path(out).expanduser()


def _agent(run: Run | str | os.PathLike[str], epoch: int | None, net: NetSource) -> NetAgent:
    if not isinstance(run, Run) and is_weights_file(os.fspath(run)):
        if epoch is not None:
            raise ValueError("epoch needs a run, not a file of weights")
        stable = Stable(HungryGeese(), net, nets.CPU)
        return stable.net_agent(os.fspath(run), weights.read(run))
    run = run if isinstance(run, Run) else Run(run)
    name = str(run.config._stored()["game"]).rpartition("::")[2]
    if name not in (*_VIEWS, *_HANDYRL_NAMES):
        raise ValueError(f"only Hungry Geese has a submission, and this run is of {name}")
    game = make_game(name if name in _VIEWS else HandyRLGeese.name)
    stable = Stable(game, run._net if net is None else net, nets.CPU)
    return stable.net_agent(run.folder.name, run.weights(epoch))


class _Policy(nn.Module):
    def __init__(self, net: nn.Module) -> None:
        super().__init__()
        self.net = net

    def forward(self, x: Tensor) -> Tensor:
        return nets.by_name(self.net(x, None))["policy"]


def _some_positions(game: Any) -> Tensor:
    assert isinstance(game, Geese)
    with seeded(0) as random:
        ponds, seen = Ponds(np.ones((1, view.SEATS), bool), random), []
        while len(slots := np.flatnonzero(ponds.acting)):
            seen.append(game.observe(ponds, slots[:1])[0])
            moves = np.zeros((1, view.SEATS), np.int64)
            moves.put(slots, game.script("careful")(ponds, slots, random))
            ponds.step(moves)
    return torch.from_numpy(np.concatenate(seen[::8])).float() / view.ONE


def _record(policy: nn.Module, example: Tensor) -> tuple[list[Any], dict[str, Any]]:
    """The operations that lead to the policy, and the arrays that they use."""
    try:
        exported = torch.export.export(policy, (example,), strict=False)
    except Exception as error:
        raise ValueError(
            f"torch.export cannot follow the net: {str(error).splitlines()[0]}"
        ) from error
    stored = dict(exported.state_dict) | dict(exported.constants)
    inputs = {spec.arg.name: spec.target for spec in exported.graph_signature.input_specs}
    program, arrays = [], {}

    def plain(argument: Any) -> Any:
        if isinstance(argument, torch.fx.Node):
            is_input = argument.name in inputs and inputs[argument.name] is None
            return {"name": "input" if is_input else argument.name}
        return [plain(a) for a in argument] if isinstance(argument, list | tuple) else argument

    *nodes, output = exported.graph.nodes
    needed = set(output.all_input_nodes)
    for node in reversed(nodes):
        if node not in needed:
            continue
        needed.update(node.all_input_nodes)
        if node.op != "placeholder":
            operation = getattr(node.target, "__name__", "").partition(".")[0].rstrip("_")
            if operation not in numpy_net.OPERATIONS:
                raise ValueError(f"the net uses {operation or node.target}, which export lacks")
            keywords = {k: v for k, v in node.kwargs.items() if k != "memory_format"}
            program.append([node.name, operation, plain(node.args), keywords])
        elif target := inputs[node.name]:
            arrays[node.name] = stored[target].numpy(force=True)
    return program[::-1], arrays


def _check(policy: nn.Module, program: list[Any], arrays: dict[str, Any], xs: Tensor) -> None:
    try:
        program = json.loads(json.dumps(program))
        ours = np.concatenate([numpy_net.run_program(program, arrays, x[None].numpy()) for x in xs])
    except (TypeError, ValueError, KeyError, IndexError) as error:
        raise ValueError(f"the net uses an option that export lacks: {error}") from error
    with torch.no_grad():
        theirs = policy(xs.clone()).numpy()
    if not np.abs(ours - theirs).max() <= 1e-3 * (1 + np.abs(theirs).max()):
        raise ValueError("the NumPy copy of the net disagrees with torch, so nothing was written")


def _body(module: Any) -> str:
    """A module's source after its imports."""
    source = inspect.getsource(module)
    imports = [s for s in ast.parse(source).body if isinstance(s, ast.Import | ast.ImportFrom)]
    return "".join(source.splitlines(keepends=True)[imports[-1].end_lineno :]) + "\n"
