"""Request traces: read from files, or synthetic. A trace is rows of object and size."""

from pathlib import Path

import numpy as np

from rlplug import UsageError
from rlplug.envs import Array
from rlplug_park.tables import Column, read_table

_COLUMNS = (
    Column("time", r"time|^(t|ts)$", rising=True),
    Column("id", r"(?<!user )(?<!client )id$|^(key|obj|object)$", whole=True),
    Column("size", r"size|bytes|length", whole=True),
)
_LARGEST = 10**15


def read(path: Path) -> Array:
    (_, ids, sizes), lines = read_table(path, _COLUMNS)
    for line in lines[sizes > _LARGEST]:
        raise UsageError(f"{path}, line {line}: the size is above the limit of {_LARGEST:g}.")
    if not sizes.any():
        raise UsageError(f"{path}, lines {lines[0]} to {lines[-1]}: every size is zero.")
    # Objects are numbered in the order of their ids, which breaks ties in eviction.
    return np.column_stack([np.unique(ids, return_inverse=True)[1], sizes.astype(np.int64)])


def synthesize(random: np.random.RandomState) -> list[Array]:
    """Independent requests for objects of Zipf popularity and Pareto size."""
    traces = []
    for index in range(100):
        count = random.randint(500, 3000)
        popularity = np.arange(1, count + 1) ** -random.uniform(0.6, 1.3)
        # Low ids are evicted first, and where ids follow rank or age, those are the popular ones.
        if index % 2:
            random.shuffle(popularity)
        sizes = np.minimum(1 + random.pareto(random.uniform(1.3, 2.2), count), 200).astype(np.int64)
        requests = np.repeat(
            np.arange(count), random.multinomial(10_000, popularity / popularity.sum())
        )
        objects = random.permutation(requests)
        traces.append(np.column_stack([objects, sizes[objects]]))
    return traces
