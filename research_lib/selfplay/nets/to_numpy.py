"""Records a torch net's policy as a program that numpy_net.py can run."""

import json
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from . import CPU, by_name, first_hidden, numpy_net


def to_numpy(net: nn.Module, xs: Tensor) -> tuple[list[Any], dict[str, Any]]:
    """The program and its arrays, which have been checked against torch on the inputs `xs`."""
    if first_hidden(net, 1, CPU) is not None:
        raise ValueError("a recurrent net cannot be exported")
    policy = _Policy(net).eval()
    program, arrays = _record(policy, xs[:1])
    try:
        stored = json.loads(json.dumps(program))
        ours = np.concatenate([numpy_net.run_program(stored, arrays, x[None].numpy()) for x in xs])
    except (TypeError, ValueError, KeyError, IndexError) as error:
        raise ValueError(f"the net uses an option that export lacks: {error}") from error
    with torch.no_grad():
        theirs = policy(xs.clone()).numpy()
    if not np.abs(ours - theirs).max() <= 1e-3 * (1 + np.abs(theirs).max()):
        raise ValueError("the NumPy copy of the net disagrees with torch, so nothing was written")
    return program, arrays


class _Policy(nn.Module):
    def __init__(self, net: nn.Module) -> None:
        super().__init__()
        self.net = net

    def forward(self, x: Tensor) -> Tensor:
        return by_name(self.net(x, None))["policy"]


def _record(policy: nn.Module, example: Tensor) -> tuple[list[Any], dict[str, Any]]:
    """The operations that lead to the policy, and the arrays that they use."""
    try:
        exported = torch.export.export(policy, (example,), strict=False)
    except Exception as error:
        cause = str(error).splitlines()[0]
        raise ValueError(f"torch.export cannot follow the net: {cause}") from error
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
