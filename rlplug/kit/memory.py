"""Large allocations: refuse at the start what would run out of memory hours later."""

import numpy as np
import psutil

from rlplug.envs.simulator import Array
from rlplug_core.errors import UsageError


def require_memory(size: float, what: str, setting: str) -> None:
    total = psutil.virtual_memory().total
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
