"""rlplug's own logs: a folder of Parquet files, each whole or absent, that reads as one table."""

import importlib.util
import json
import math
import os
import secrets
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np

from rlplug.data.dataset import Dataset, Source
from rlplug.envs.memory import require_memory
from rlplug.envs.spaces import Array
from rlplug.envs.spec import Spec
from rlplug.files import replacing, write_text
from rlplug_core.errors import UsageError, describe, missing_extra

FORMAT = 1
_PART_BYTES = 32 << 20
_KEY = b"rlplug"
_COMMITTED = "_committed"  # readers of Parquet pass over a name that starts so


def blank_rows(spec: Spec, rows: int, *, time_diff: bool = False) -> dict[str, Array]:
    """The columns of a recording, in the order of the file."""
    return {
        "episode": np.zeros(rows, np.int64),
        "step": np.zeros(rows, np.int64),
        **spec.blank_seen(rows),
        "action": spec.blank_played(rows),
        "propensity": np.zeros(rows, np.float32),
        "reward": np.zeros(rows, np.float32),
        "terminated": np.zeros(rows, bool),
        "truncated": np.zeros(rows, bool),
        **({"time_diff": np.zeros(rows, np.float32)} if time_diff else {}),
        **{f"next_{name}": array for name, array in spec.blank_seen(rows).items()},
    }


def is_unused(path: Path) -> bool:
    return not os.path.lexists(path) or (path.is_dir() and not any(path.iterdir()))


def require_recordable(path: Path) -> None:
    if importlib.util.find_spec("pyarrow") is None:
        raise missing_extra("--record", "data")
    if not is_unused(path):
        raise UsageError(f"{path} already exists, and a recording never overwrites. Name another.")


class Recording:
    """Takes rows in any order of episodes. They reach the disk at each `flush`, or at 32 MB."""

    def __init__(self, path: Path, about: Mapping[str, Any], *, time_diff: bool = False) -> None:
        self.path, self.about, self.parts = path, about, 0
        self._blank = blank_rows(Spec.from_data(about["spec"]), 1, time_diff=time_diff)
        self._row_bytes = sum(array.nbytes for array in self._blank.values())
        self._waiting: list[dict[str, Array]] = []
        self._waiting_rows = 0

    @classmethod
    def new(cls, path: Path, spec: Spec, env: str, policy: str, *, time_diff: bool = False) -> Self:
        require_recordable(path)
        about = {"format": FORMAT, "id": secrets.token_hex(8), "env": env, "policy": policy}
        recording = cls(path, about | {"spec": spec.to_data()}, time_diff=time_diff)
        try:
            path.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise UsageError(f"Cannot create {path}: {error.strerror}.") from None
        recording._write({name: array[:0] for name, array in recording._blank.items()})
        return recording

    def add(self, columns: Mapping[str, Array], rows: Array) -> None:
        """Keep a copy of these `rows` of every column."""
        self._waiting.append({name: columns[name].take(rows, 0) for name in self._blank})
        self._waiting_rows += len(rows)
        # Many small arrays take more memory than their numbers do.
        if self._waiting_rows * self._row_bytes + 2_000 * len(self._waiting) > _PART_BYTES:
            self.flush()

    def flush(self) -> None:
        if self._waiting_rows:
            joined = {
                name: np.concatenate([rows[name] for rows in self._waiting], dtype=blank.dtype)
                for name, blank in self._blank.items()
            }
            self._write(joined)
        self._waiting, self._waiting_rows = [], 0

    def commit(self) -> None:
        """Mark the files so far as ones that a checkpoint counts on."""
        write_text(self.path / _COMMITTED, str(self.parts))

    def rewind(self) -> None:
        """Drop the files beyond `parts`, whose rows will come again. Committed ones never go."""
        if missing := [number for number in range(self.parts) if not self._part(number).exists()]:
            raise UsageError(f"{self._part(missing[0])} is missing.")
        marker = self.path / _COMMITTED
        if marker.exists() and int(marker.read_text("utf-8")) > self.parts:
            raise UsageError(
                f"{self.path} has gone on beyond this checkpoint, in a copy of the run."
            )
        last = self.parts
        while self._part(last).exists():
            last += 1
        for number in reversed(range(self.parts, last)):  # so that a kill leaves no gap
            self._part(number).unlink()

    def discard_if_empty(self) -> None:
        if self.parts == 1:
            self._part(0).unlink()
            (self.path / _COMMITTED).unlink(missing_ok=True)
            if not any(self.path.iterdir()):
                self.path.rmdir()

    def _part(self, number: int) -> Path:
        return self.path / _part_name(number)

    def _write(self, columns: Mapping[str, Array]) -> None:
        import pyarrow as pa
        import pyarrow.parquet as pq

        def arrow(array: Array) -> Any:
            flat = pa.array(array.ravel(), from_pandas=True)  # NaN becomes null
            width = math.prod(array.shape[1:])
            return flat if array.ndim == 1 else pa.FixedSizeListArray.from_arrays(flat, width)

        about = {_KEY: json.dumps(self.about)}
        table = pa.table({name: arrow(array) for name, array in columns.items()}, metadata=about)
        with replacing(self._part(self.parts)) as draft:
            pq.write_table(table, draft, compression="zstd", use_dictionary=False)
        self.parts += 1


def description_of(path: Path) -> dict[str, Any] | None:
    """What a recording, or one file of it, says of itself. None for anything else."""
    first = min(_parts_in(path), default=None)
    if first is None or first.suffix.lower() != ".parquet" or not first.is_file():
        return None
    if importlib.util.find_spec("pyarrow") is None:
        raise missing_extra(f"Reading {path}", "data")
    import pyarrow.parquet as pq

    try:
        about = (pq.read_schema(first).metadata or {}).get(_KEY)
        described: dict[str, Any] | None = about and dict(json.loads(about))
    except (ValueError, TypeError) as error:
        raise _damaged(path, error) from None
    if described and described.get("format") != FORMAT:
        raise UsageError(
            f"{path} has format {described.get('format')!r}, and this rlplug reads {FORMAT}. "
            "Upgrade rlplug."
        )
    return described


def read_recording(source: Source, about: Mapping[str, Any]) -> Dataset:
    """Where an episode's rows stop or skip a step, as after a kill, it counts as truncated."""
    try:
        spec = Spec.from_data(about["spec"])
        columns = _read_parts(source, spec)
    except (LookupError, TypeError, ValueError, MemoryError) as error:
        raise _damaged(source.path, error) from None
    order = np.lexsort((columns["step"], columns["episode"]))
    for name in columns:  # one at a time, to bound the memory
        columns[name] = columns[name].take(order, 0)
    episode, step = columns.pop("episode"), columns.pop("step")
    goes_on = np.append((np.diff(episode) == 0) & (np.diff(step) == 1), False)[: len(step)]
    columns["truncated"] |= ~(goes_on | columns["terminated"])
    if np.isnan(columns["propensity"]).all():
        del columns["propensity"]

    def locate(name: str, row: int, _: int) -> str:
        return f"row {order[row] + 1}, column {name}"

    return Dataset(name=str(source.path), spec=spec, columns=columns, locate=locate)


def _read_parts(source: Source, spec: Spec) -> dict[str, Array]:
    import pyarrow.parquet as pq

    path = source.path
    parts = _parts_in(path)
    for number, part in enumerate(parts if path.is_dir() else []):
        if part.name != _part_name(number):
            raise UsageError(f"{path / _part_name(number)} is missing from the recording.")
    sizes = [pq.read_metadata(part).num_rows for part in parts]
    timed = "time_diff" in pq.read_schema(parts[0]).names
    size = sum(sizes) * sum(array.nbytes for array in blank_rows(spec, 1).values())
    require_memory(size, f"The recording {path}", "its size")
    columns, start = blank_rows(spec, sum(sizes), time_diff=timed), 0
    for part, rows in zip(parts, sizes, strict=True):
        table = pq.ParquetFile(part).read(list(columns))
        for name, column in columns.items():
            values = table[name].combine_chunks()
            flat = (values.flatten() if column.ndim > 1 else values).to_numpy(False)
            np.copyto(column[start : start + rows], flat.reshape(rows, *column.shape[1:]))
        start += rows
        source.progress(start / max(sum(sizes), 1))
    return columns


def _parts_in(path: Path) -> list[Path]:
    return sorted(path.glob(f"part-{'[0-9]' * 6}.parquet")) if path.is_dir() else [path]


def _part_name(number: int) -> str:
    return f"part-{number:06}.parquet"


def _damaged(path: Path, error: Exception) -> UsageError:
    return UsageError(f"Cannot read {path}. It is cut short or damaged ({describe(error):.200}).")
