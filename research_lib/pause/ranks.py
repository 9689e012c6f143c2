"""Makes the ranks of a torch.distributed job stop at the same step.

A collective would not do: it hangs if the ranks take different numbers of steps, and times out in a
long pause. So they share one value in the job's store: the last step that any rank was let into,
and who wishes to stop. While anyone does, that step stays, and so all stop before the next.
"""

import itertools
import math
import os
import sys
import time
from typing import Any

# A rank that wished to stop but was let into a step may never come back, as its training is over.
_WISH_SECONDS = 60.0

# The store outlives a `Gates`, so the count must too.
_steps = itertools.count(1)
_seen = ""


def next_step() -> int:
    """The number of the step that this rank is about to take. 0 if it has no other ranks."""
    return next(_steps) if _distributed() else 0


def may_take(step: int, wishes_to_stop: bool) -> bool:
    """Tells the other ranks of the wish, and says whether to take the step all the same."""
    global _seen
    import json  # here, so that a gate alone loads little

    if not (distributed := _distributed()):
        return not wishes_to_stop
    key = f"research_lib.pause/{os.environ.get('TORCHELASTIC_RESTART_COUNT', 0)}"
    store = distributed.distributed_c10d._get_default_store()  # noqa: SLF001 (no public name)
    while True:
        last, wishes = json.loads(_seen or "[0, {}]")
        me, now = str(distributed.get_rank()), time.time()
        wishes = {rank: end for rank, end in wishes.items() if rank != me and end > now}
        # One that is further behind is not in step, and the others may be waiting for it.
        if wishes_to_stop and step >= last:
            wishes[me] = now + _WISH_SECONDS if step <= last else math.inf
        if not wishes:
            last = max(last, step)
        wanted = json.dumps([last, wishes])
        try:
            stored = store.compare_set(key, _seen, wanted).decode()
        except distributed.DistError:  # the rank that kept the store has finished
            return not wishes_to_stop
        if stored == wanted:
            _seen = stored
            return bool(step <= last)
        # For a missing key, as in a new process group, the store answers with what was expected.
        _seen = "" if stored == _seen else stored


def _distributed() -> Any:
    module: Any = sys.modules.get("torch.distributed")
    is_running = module and module.is_available() and module.is_initialized()
    return module if is_running and module.get_world_size() > 1 else None
