"""Options that several simulators share."""

import os
from typing import Any

import attrs

from rlplug import setting

Location = str | os.PathLike[str] | None


def location(help: str) -> Any:
    """A file or folder. It is saved in full, so that a run resumes from any directory."""
    return attrs.field(default=None, converter=_in_full, metadata={"help": help})


def eval_traces() -> Any:
    return location("The same, for evaluation alone. None: the training workload.")


def time_limit() -> Any:
    return setting(1000, "Steps after which an episode is cut off.", within=(1, 10**9))


def _in_full(path: Location) -> str | None:
    return None if path is None else os.path.abspath(os.path.expanduser(str(path)))
