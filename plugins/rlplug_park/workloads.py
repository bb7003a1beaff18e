"""The traces that a simulator plays: the user's files or synthetic ones, split by purpose."""

import functools
import gzip
import hashlib
import json
import os
import zlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np

from rlplug import UsageError, unknown
from rlplug.envs import FIRST_SELECTION_SEED, Simulator, Spec
from rlplug_park.options import Location

T = TypeVar("T")
Synthesize = Callable[[np.random.RandomState], list[T]]

_MOST_BYTES = 2**31
_MOST_STATE = 2**33


class Workload(Generic[T]):
    """`traces` holds those for training, then any that are for evaluation alone."""

    def __init__(
        self,
        training: Location,
        evaluation: Location,
        read: Callable[[Path], T],
        synthesize: Synthesize[T],
    ) -> None:
        if training and evaluation and _same_files(training, evaluation):
            evaluation = None
        first = _files(training, read) if training else _synthetic(synthesize, 1)
        self.label = f"the traces in {training}" if training else "a synthetic workload"
        if evaluation:
            second = _files(evaluation, read)
            self.label += f" for training, and the traces in {evaluation} for evaluation"
        elif training:
            second = {}
            self.label += ", for both training and evaluation"
        else:
            second = _synthetic(synthesize, 2)
        self.names, self.traces = [*first, *second], [*first.values(), *second.values()]
        self._training = range(len(first))
        self._evaluation = range(len(first), len(self.traces)) or self._training

    def pool(self, seed: int) -> range:
        """The traces open to an episode. Training and selection never meet a test trace."""
        return self._training if seed >= FIRST_SELECTION_SEED else self._evaluation

    def named(self, name: str, seed: int) -> int:
        names = {self.names[index]: index for index in self.pool(seed)}
        if name not in names:
            raise unknown("trace", str(name), names)
        return names[name]


class TraceSimulator(Simulator):
    """Its state points into traces, so it can go back only to a state saved on the same ones."""

    def __init__(self, spec: Spec, count: int, workload: str, *traces: Any) -> None:
        super().__init__(spec, count)
        self.workload = workload
        digest = hashlib.sha256()
        for array in traces:
            digest.update(np.ascontiguousarray(array).view(np.uint8).data)
        self.state["traces"] = np.frombuffer(digest.digest(), np.uint8).copy()

    def restore(self, state: Mapping[str, Any]) -> list[int]:
        if not np.array_equal(state["state"]["traces"], self.state["traces"]):
            return list(range(self.count))
        return super().restore(state)


def require_known(options: Mapping[str, Any], *known: str) -> None:
    for name in options.keys() - known:
        raise unknown("reset option", name, known)


def require_room(count: int, each: int, advice: str) -> None:
    """Refuse `count` environments of `each` bytes before they take all of a machine's memory."""
    if count * each > _MOST_STATE:
        raise UsageError(
            f"A batch of {count:,} would take {count * each / 2**30:,.1f} GiB, above the limit "
            f"of {_MOST_STATE // 2**30} GiB. Lower num_envs and eval_episodes, or {advice}."
        )


def read_file(path: Path, read: Callable[[Path], T]) -> T:
    """What `read` makes of a file. Environments share the result, so none may change it."""
    try:
        status = path.stat()
        if status.st_size > _MOST_BYTES:
            raise UsageError(f"{path} is larger than the limit of 2 GiB. Split it into a folder.")
        found: T = _remembered(path, read, status.st_mtime_ns, status.st_size)
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror or error}.") from None
    return found


def read_records(path: Path) -> list[Any]:
    """A JSON list that is not empty, gzipped if its name ends in .gz."""
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            text = file.read(_MOST_BYTES + 1)
        if len(text) > _MOST_BYTES:
            raise ValueError("it unpacks to more than the limit of 2 GiB")
        records = json.loads(text)
    except json.JSONDecodeError as error:
        raise UsageError(f"{path}, line {error.lineno}: this is not JSON ({error.msg}).") from None
    except (ValueError, EOFError, RecursionError, zlib.error) as error:
        raise UsageError(f"Cannot read {path}: {error}.") from None
    if not (isinstance(records, list) and records):
        raise UsageError(f"{path}, line 1: expected a JSON list of at least one record.")
    return records


def _same_files(training: Location, evaluation: Location) -> bool:
    """They must be all the same or all different, or a score would pass for a held-out one."""
    first, second = ({os.path.realpath(p) for p in _paths(at)} for at in (training, evaluation))
    if first != second and (shared := first & second):
        raise UsageError(
            f"{min(shared)} is among the traces for training, and also in eval_traces. "
            "Keep them in separate folders."
        )
    return first == second


def _files(location: Location, read: Callable[[Path], T]) -> dict[str, T]:
    return {path.name: read_file(path, read) for path in _paths(location)}


def _paths(location: Location) -> list[Path]:
    paths = [root := Path(str(location))]
    if root.is_dir():
        paths = sorted(p for p in root.iterdir() if p.is_file() and not p.name.startswith("."))
        if not paths:
            raise UsageError(f"The folder {root} holds no trace files.")
    return paths


# A run makes several batches: for a first look, for training and for each kind of evaluation.
@functools.lru_cache(maxsize=1024)
def _remembered(path: Path, read: Callable[[Path], Any], *version: int) -> Any:
    return read(path)


@functools.cache
def _synthetic(synthesize: Synthesize[Any], seed: int) -> dict[str, Any]:
    traces = synthesize(np.random.RandomState(seed))
    return {f"synthetic-{index}": trace for index, trace in enumerate(traces)}
