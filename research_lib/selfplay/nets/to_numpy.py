"""Records a torch net as a program that numpy_net.py can run."""

import inspect
import json
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from . import CPU, by_name, first_hidden, numpy_net


class Recorded(NamedTuple):
    program: list[Any]
    arrays: dict[str, Any]
    takes_batches: bool
    """If not, it takes one observation at a time."""


def to_numpy(net: nn.Module, xs: Tensor, value: bool) -> Recorded:
    """It gives the policy and, with `value`, the value as one more column.

    It has been checked against torch on the inputs `xs`.
    """
    if first_hidden(net, 1, CPU) is not None:
        raise ValueError("a recurrent net cannot be exported")
    policy = _Policy(net, value).eval()
    if value and by_name(net(xs.clone(), None)).get("value") is None:
        raise ValueError("the net gives no 'value'")
    try:
        recorded = _record(policy, xs[: 1 + value].clone(), any_batch=value)
    except ValueError:  # such as from len(x), which torch.export takes for a constant
        recorded = _record(policy, xs[:1].clone(), any_batch=False)
    program, arrays, takes_batches = recorded
    batches = [xs[:1], xs[1:]] if takes_batches else list(xs[:, None])
    try:
        stored = json.loads(json.dumps(program))
        ours = np.concatenate([numpy_net.run_program(stored, arrays, x.numpy()) for x in batches])
    except (TypeError, ValueError, KeyError, IndexError) as error:
        raise ValueError(f"the net uses an option that export lacks: {error}") from error
    with torch.no_grad():
        theirs = policy(xs.clone()).numpy()
    if not np.abs(ours - theirs).max() <= 1e-3 * (1 + np.abs(theirs).max()):
        raise ValueError("the NumPy copy of the net disagrees with torch, so nothing was written")
    return recorded


class _Policy(nn.Module):
    def __init__(self, net: nn.Module, value: bool) -> None:
        super().__init__()
        self.net, self.value = net, value

    def forward(self, x: Tensor) -> Tensor:
        outputs = by_name(self.net(x, None))
        if not self.value:
            return outputs["policy"]
        return torch.cat([outputs["policy"], outputs["value"].reshape(-1, 1)], 1)


def _record(policy: nn.Module, example: Tensor, any_batch: bool) -> Recorded:
    """The operations that lead to the output, and the arrays that they use."""
    shapes = ({0: torch.export.Dim("batch", max=2**14)},) if any_batch else None
    try:
        exported = torch.export.export(policy, (example,), dynamic_shapes=shapes, strict=False)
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
            arguments = node.args
            keywords = {k: v for k, v in node.kwargs.items() if k != "memory_format"}
            if operation == "to" and node.meta["val"].dtype == torch.float32:
                arguments, keywords = arguments[:1], {}
            if lacking := _lacking(operation, arguments, keywords):
                path, kind = [("", ""), *node.meta.get("nn_module_stack", {}).values()][-1]
                layer = f"layer {path[4:]} ({kind.rpartition('.')[2]})" if path[4:] else "forward()"
                raise ValueError(f"the net's {layer} uses {lacking}, which export lacks")
            program.append([node.name, operation, plain(arguments), keywords])
        elif target := inputs[node.name]:
            arrays[node.name] = stored[target].numpy(force=True)
    return Recorded(program[::-1], arrays, any_batch)


def _lacking(operation: str, arguments: Any, keywords: dict[str, Any]) -> str | None:
    function = numpy_net.OPERATIONS.get(operation)
    if inspect.isfunction(function):
        try:
            inspect.signature(function).bind(*arguments, **keywords)
        except TypeError:
            return f"an option of {operation}"
    return None if function else operation
