"""The change of cost of every pivot at once, several times faster than walking each cycle.

The path from a source to a node is its path to that node's parent, and one arc more. So one pass
down the tree serves a whole block of sources, in a loop with no branches.
"""

from typing import NamedTuple

import numpy as np

from rlplug.envs import Array
from rlplug_fctp.search.state import LANES, Record, Records, inline, jit, unsigned


class Prices(NamedTuple):
    change: Array  # [sinks, padded sources]: of the cost, if that arc enters
    least: Array  # [padded sources]: the least change for each source
    paths: Array  # [nodes, 2, LANES]: from each source, the most that can flow, and its refund
    potentials: Array  # [2, nodes + LANES]: of unit costs, and of the charges of empty arcs
    order: Array  # [nodes]: parents before children
    under: Array  # [nodes]: a bit for each source of the block that is in the node's subtree


@jit
def blank_prices(nodes: int, unit: Array) -> Prices:
    return Prices(
        np.empty(unit.shape),
        np.empty(unit.shape[1]),
        np.zeros((nodes, 2, LANES)),
        np.zeros((2, nodes + LANES)),
        np.empty(nodes, np.uint32),
        np.empty(nodes, np.int64),
    )


@jit
def price(tree: Records, unit: Array, fixed: Array, prices: Prices, tally: Record) -> None:
    """Fill `change` and `least`."""
    sources = len(tree) - len(unit)
    _order(tree, prices.order, prices.under, prices.potentials)
    for start in range(0, sources, LANES):
        _climb(tree, start, min(start + LANES, sources), prices.paths, prices.under)
        _descend(tree, prices.order, prices.paths, prices.under)
        _total(unit, fixed, start, prices.paths, prices.potentials, prices.change, prices.least)
        tally.work += 3 * len(tree) // 4


@inline
def _order(tree: Records, order: Array, starts: Array, potentials: Array) -> None:
    """A counting sort, the largest subtrees first."""
    nodes = len(tree)
    for at in range(nodes):
        starts[at] = 0
    for at in range(nodes):
        starts[unsigned(nodes - tree[at].size)] += 1
    total = 0
    for at in range(nodes):
        starts[at], total = total, total + starts[at]
    for at in range(nodes):
        bucket = unsigned(nodes - tree[at].size)
        order[unsigned(starts[bucket])] = at
        starts[bucket] += 1
    potentials[0, order[0]] = potentials[1, order[0]] = 0.0
    for index in range(1, nodes):
        at = order[index]
        node = tree[at]
        potentials[0, at] = node.unit - potentials[0, node.parent]
        potentials[1, at] = (0.0 if node.flow else node.fixed) - potentials[1, node.parent]


@inline
def _extend(amount: float, refund: float, flow: float, fixed: float) -> tuple[float, float]:
    """A path with one more arc that loses flow."""
    kept = 0.0 if flow < amount else refund
    return (flow if flow < amount else amount), kept + (fixed if flow <= amount else 0.0)


@inline
def _climb(tree: Records, start: int, end: int, paths: Array, under: Array) -> None:
    """The paths from each source to its own ancestors."""
    for at in range(len(tree)):
        under[at] = 0
    for lane in range(end - start):
        at, amount, refund = unsigned(start + lane), np.inf, 0.0
        while True:
            paths[at, 0, lane], paths[at, 1, lane] = amount, refund
            under[at] |= 1 << lane
            node = tree[at]
            if node.parent == at:
                break
            if node.is_source:
                amount, refund = _extend(amount, refund, float(node.flow), node.fixed)
            at = node.parent


@inline
def _descend(tree: Records, order: Array, paths: Array, under: Array) -> None:
    for index in range(1, len(tree)):
        at = order[index]
        node, climbed = tree[at], under[at]
        parent, fixed = node.parent, node.fixed
        flow = 1e300 if node.is_source else float(node.flow)  # going down to a source gains
        for lane in range(LANES):
            amount, refund = _extend(paths[parent, 0, lane], paths[parent, 1, lane], flow, fixed)
            own_amount, own_refund = paths[at, 0, lane], paths[at, 1, lane]
            own = climbed & (1 << lane)
            paths[at, 0, lane] = own_amount if own else amount
            paths[at, 1, lane] = own_refund if own else refund


@inline
def _total(
    unit: Array,
    fixed: Array,
    start: int,
    paths: Array,
    potentials: Array,
    change: Array,
    least: Array,
) -> None:
    sources = len(paths) - len(unit)
    for lane in range(LANES):
        least[start + lane] = np.inf
    for sink in range(len(unit)):
        at = np.uint64(sources + sink)
        sink_unit, sink_charge = potentials[0, at], potentials[1, at]
        for lane in range(LANES):
            source, amount = np.uint64(start + lane), paths[at, 0, lane]
            slope = unit[sink, source] - potentials[0, source] - sink_unit
            charges = fixed[sink, source] - potentials[1, source] - sink_charge
            total = amount * slope + charges - paths[at, 1, lane]
            total = total if amount > 0 else 0.0
            change[sink, source] = total
            least[source] = total if total < least[source] else least[source]
