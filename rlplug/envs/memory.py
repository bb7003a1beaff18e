"""Large allocations: refuse at the start what would run out of memory hours later."""

import contextlib
from pathlib import Path

import numpy as np
import psutil

from rlplug.envs.simulator import Array
from rlplug_core.errors import UsageError

# Version 2 of control groups, then version 1. Without a limit, the first holds "max".
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def require_memory(size: float, what: str, setting: str) -> None:
    total = psutil.virtual_memory().total
    for limit in _CONTAINER_LIMITS:
        with contextlib.suppress(OSError, ValueError):
            total = min(total, int(Path(limit).read_text()))
    if size > 0.9 * total:
        raise UsageError(
            f"{what} needs {size / 1e9:,.1f} GB, and this machine has {total / 1e9:,.1f} GB. "
            f"Lower {setting}."
        )


def unwritten(rows: int, like: Array) -> Array:
    """Zeroed rows like those of `like`. The system gives them memory only as they are written."""
    try:
        return np.zeros((rows, *like.shape[1:]), like.dtype)
    except MemoryError as error:
        raise UsageError(f"{error}. Lower buffer_size.") from None
