"""Reading a YAML file strictly, and within limits."""

import re
from pathlib import Path
from typing import Any

import yaml

_MAX_BYTES = 2**20
_MAX_DEPTH = 100


def read_yaml(path: Path) -> Any:
    with path.open("rb") as file:
        content = file.read(_MAX_BYTES + 1)
    if len(content) > _MAX_BYTES:
        raise ValueError(f"is past the size limit, {_MAX_BYTES:,} bytes")
    try:
        return yaml.load(content, _Loader)
    except RecursionError:
        raise ValueError(f"is nested more than {_MAX_DEPTH} deep") from None
    # PyYAML raises the last three for a tag on the wrong kind of value, as in `!!bool x`.
    except (yaml.YAMLError, OverflowError, LookupError, AttributeError) as error:
        raise ValueError(f"is not valid YAML: {' '.join(str(error).split())}") from error


class _Loader(yaml.SafeLoader):
    """Refuses a repeated key, of which PyYAML would keep the last, and reads 1e-3 as a number.

    Aliases can make a few lines stand for gigabytes, so each node is measured as if they were
    written out, before any value is built.
    """

    def __init__(self, content: bytes) -> None:
        super().__init__(content)
        self._size_and_height: dict[yaml.Node, tuple[int, int]] = {}

    def compose_node(self, parent: yaml.Node | None, index: Any) -> yaml.Node:
        event = self.peek_event()  # type: ignore[no-untyped-call]
        line, node = f"line {event.start_mark.line + 1}", super().compose_node(parent, index)
        assert node is not None
        if not isinstance(event, yaml.AliasEvent):
            self._size_and_height[node] = self._measure(node)
        elif node not in self._size_and_height:
            raise ValueError(f"{line}: the alias *{event.anchor} is inside its own anchor")
        size, height = self._size_and_height[node]
        if size > 2 * _MAX_BYTES:
            raise ValueError(f"{line}: with its aliases written out, it is past the size limit")
        if height > _MAX_DEPTH:
            raise ValueError(f"{line} is nested more than {_MAX_DEPTH} deep")
        return node

    def _measure(self, node: yaml.Node) -> tuple[int, int]:
        if isinstance(node, yaml.ScalarNode):
            # YAML reads 1:2:3 in base 60, in a time that grows as the square of the length.
            if node.tag.endswith((":int", ":float")) and node.value.count(":") > _MAX_DEPTH:
                raise ValueError(f"line {node.start_mark.line + 1} holds too long a number")
            return 1 + len(node.value), 1
        children = node.value
        if isinstance(node, yaml.MappingNode):
            seen = set()
            for key in (key for key, _ in node.value if isinstance(key, yaml.ScalarNode)):
                if key.value in seen:
                    raise ValueError(f"line {key.start_mark.line + 1} repeats {key.value!r}")
                seen.add(key.value)
            children = [child for pair in node.value for child in pair]
        parts = [self._size_and_height[child] for child in children]
        return 1 + sum(size for size, _ in parts), 1 + max((h for _, h in parts), default=0)


_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"[-+]?\d+\.?\d*[eE][-+]?\d+$"), list("-+0123456789")
)
