"""Turns a kernel file into one self-contained text, for either compiler."""

import re
from collections.abc import Mapping
from pathlib import Path

KERNELS = Path(__file__).parent / "kernels"
_INCLUDE = re.compile(r'^#include "([^"]+)"$', re.MULTILINE)


def assemble(path: Path, group_size: int, defines: Mapping[str, object]) -> str:
    """Return the macros, the portable header and the file, with its includes pasted in.

    Pasting keeps folder names out of compiler options, where OpenCL cannot quote a space, and lets
    the compilers' disk caches see a change in a header.
    """
    macros = {"GROUP_SIZE": group_size, **defines}
    lines = [f"#define {name} {value}" for name, value in macros.items()]
    return "\n".join([*lines, _expand(KERNELS / "portable.h"), _expand(path)])


def _expand(path: Path) -> str:
    def paste(include: re.Match[str]) -> str:
        beside = path.with_name(include[1])
        return _expand(beside if beside.exists() else KERNELS / include[1])

    return _INCLUDE.sub(paste, path.read_text(encoding="utf-8"))
