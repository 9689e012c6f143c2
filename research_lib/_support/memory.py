"""How much memory this process may still take, so that too large an input is refused first."""

from pathlib import Path

import psutil

_CGROUPS = Path("/sys/fs/cgroup")
_OWN_CGROUP = Path("/proc/self/cgroup")


def available_memory() -> int:
    """Bytes: the least that the machine, `ulimit -v`, `ulimit -d` and a container leave."""
    return max(0, min([psutil.virtual_memory().available, *_under_ulimits(), *_under_cgroups()]))


def check_memory(size: int, purpose: str, error: type[ValueError] = ValueError) -> None:
    if size < 2**24:  # not worth asking the system
        return
    if size > (available := available_memory()):
        raise error(
            f"{purpose} would need {_in_units(size)} of memory, "
            f"and {_in_units(available)} is available"
        )


def _in_units(size: int) -> str:
    return f"{size / 2**30:,.1f} GiB" if size >= 2**30 else f"{size / 2**20:,.0f} MiB"


def _under_ulimits() -> list[int]:
    if not hasattr(psutil, "RLIMIT_AS"):  # macOS and Windows enforce neither
        return []
    process = psutil.Process()
    memory = process.memory_info()
    used = {psutil.RLIMIT_AS: memory.vms, psutil.RLIMIT_DATA: memory.data}
    limits = {resource: process.rlimit(resource)[0] for resource in used}
    return [limit - used[resource] for resource, limit in limits.items() if limit >= 0]


def _under_cgroups() -> list[int]:
    """Docker, systemd and Slurm set these, on the process's own group or on one above it."""
    if not _OWN_CGROUP.exists():
        return []
    own = _CGROUPS / _OWN_CGROUP.read_text().partition("0::/")[2].strip()
    left = []
    for group in own, *own.parents:
        try:
            limit = int((group / "memory.max").read_text())
            words = (group / "memory.stat").read_text().split()
        except (OSError, ValueError):  # no such group, or its limit is "max"
            continue
        # Cached files are left out, as the kernel drops them when it needs the room.
        left.append(limit - sum(int(words[words.index(kind) + 1]) for kind in ("anon", "shmem")))
    return left
