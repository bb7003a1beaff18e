"""An instance of the problem, and the generated family of Sun et al. (1998)."""

import zlib

import attrs
import numpy as np

from rlplug import UsageError
from rlplug.envs import Array
from rlplug_fctp import TYPES


@attrs.frozen(eq=False)
class Instance:
    """Meet every demand at the least cost. Supply may be left over."""

    name: str
    supply: Array  # [sources], whole numbers
    demand: Array  # [sinks], whole numbers
    unit: Array  # [sources, sinks], the cost of each unit shipped
    fixed: Array  # [sources, sinks], the charge for shipping any; infinite on a forbidden arc

    def __attrs_post_init__(self) -> None:
        if (demand := self.demand.sum()) > (supply := self.supply.sum()):
            raise UsageError(f"The total demand, {demand:,}, exceeds the total supply, {supply:,}.")

    def cost(self, flows: Array) -> float:
        """Of a plan given as rows of [source, sink, amount]."""
        source, sink, amount = flows.T
        return float((amount * self.unit[source, sink] + self.fixed[source, sink]).sum())

    def checksum(self) -> int:
        parts = self.supply, self.demand, self.unit, self.fixed
        return zlib.crc32(b"".join(part.tobytes() for part in parts))


def generate(type: str, number: int, sources: int = 50, sinks: int = 100) -> Instance:
    """The types of one `number` are the same network, with charges that double from A to H."""
    rng = np.random.default_rng(number)
    total = 500 * max(sources, sinks)
    # The two shapes are fitted to the quantities of the published 50x100 instances.
    supply, demand = _shares(rng, total, sources, 2.0), _shares(rng, total, sinks, 0.85)
    unit = rng.integers(3, 9, (sources, sinks)).astype(np.float64)
    fixed = np.floor(2 ** TYPES.index(type) * rng.uniform(50, 200, (sources, sinks)))
    return Instance(f"{type}-{number}", supply, demand, unit, fixed)


def _shares(rng: np.random.Generator, total: int, count: int, shape: float) -> Array:
    """`count` whole numbers, each at least 1, that add up to `total`."""
    edges = np.round(rng.dirichlet(np.full(count, shape)).cumsum() * (total - count))
    return np.asarray(1 + np.diff(edges, prepend=0), np.int64)
