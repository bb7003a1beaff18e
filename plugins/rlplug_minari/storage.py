"""One episode at a time, from each of Minari's layouts on disk.

Minari's own readers would build the environment that a file names, decode every info, and take
images in any format. These fetch only the arrays that are asked for.
"""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from rlplug import UsageError
from rlplug.envs import Array

# From a path such as ("observations", "arm", 0) to that array, or None if it is not there.
Episode = Callable[[Sequence[str | int]], Array | None]

_PADDED = ("actions", "rewards", "terminations", "truncations")


def hdf5_episodes(folder: Path, count: int) -> Iterator[Episode]:
    import h5py

    def fetch(number: int, path: Sequence[str | int]) -> Array | None:
        steps = (f"_index_{step}" if isinstance(step, int) else step for step in path)
        try:
            node = h5py.h5d.open(file.id, "/".join((f"episode_{number}", *steps)).encode())
        except KeyError:
            return None
        layout = node.get_create_plist()
        elsewhere = layout.get_external_count() or layout.get_layout() == h5py.h5d.VIRTUAL
        if elsewhere or node.fileno != file.id.fileno:
            raise UsageError(f"{folder}, episode {number}: {path[0]} is a link to another file.")
        # The low-level read takes half the time, which counts where episodes are short.
        values = np.empty(node.shape, node.dtype)
        node.read(h5py.h5s.ALL, h5py.h5s.ALL, values)
        return values

    with h5py.File(folder / "main_data.hdf5", "r") as file:
        for number in range(count):
            yield functools.partial(fetch, number)


def arrow_episodes(folder: Path, count: int, format: str) -> Iterator[Episode]:
    import pyarrow as pa
    import pyarrow.parquet

    def read(file: Path) -> Any:
        with pa.OSFile(str(file)) as stream:
            if format == "arrow":
                return pa.ipc.open_file(stream).read_all()
            return pyarrow.parquet.ParquetFile(stream, pre_buffer=False).read(use_threads=False)

    for number in range(count):
        files = sorted(folder.glob(f"{number}/part-*"), key=lambda f: (len(f.name), f.name))
        if not files:
            raise UsageError(f"{folder} lacks episode {number} of its {count}.")
        table = pa.concat_tables(map(read, files))
        yield functools.partial(_from_table, table)


def _from_table(table: Any, path: Sequence[str | int]) -> Array | None:
    with contextlib.suppress(KeyError):
        column = table[path[0]].combine_chunks()
        for step in path[1:]:
            column = column.field(str(step))
        rows = len(column)
        while hasattr(column, "value_lengths"):
            column = column.flatten()
        values: Array = column.to_numpy(zero_copy_only=False).reshape(rows, -1)
        return values[:-1] if path[0] in _PADDED else values
    return None
