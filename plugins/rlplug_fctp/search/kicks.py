"""Operators that shake a solution out of its local optimum, and the solutions to start from."""

import numpy as np

from rlplug.envs import Array
from rlplug_fctp.search.descent import arc_between, first_improvement, reload_costs
from rlplug_fctp.search.pricing import Prices
from rlplug_fctp.search.state import Network, Record, Records, below, jit, uniform
from rlplug_fctp.search.tree import clear, connect, copy, is_basic, link, pivot

BY_SLOPE, AT_RANDOM = 3, 4  # ways to pick arcs to penalise, after the three static scores
_REDRAWS = 50


@jit
def strength(nodes: int, tally: Record) -> int:
    most = (nodes - 1) // 5
    return 5 + below(tally, most - 4) if most > 5 else 3


@jit
def kick(tree: Records, network: Network, tally: Record, pivots: int) -> None:
    """Bring in distinct arcs that are not in the tree now, whatever they cost."""
    m, n = len(network.supply), len(network.demand)
    before, taken = tree.copy(), np.zeros((m, n), np.bool_)
    left = min(pivots, (m - 1) * (n - 1))
    tally.work += 5 * left
    while left:
        source, sink = below(tally, m), below(tally, n)
        if not (taken[source, sink] or is_basic(before, source, m + sink)):
            taken[source, sink] = True
            pivot(tree, arc_between(network, source, sink))
            left -= 1


@jit
def weighted_kick(tree: Records, network: Network, tally: Record, score: int) -> None:
    """A kick that favours arcs with a low score, and stops at its lowest point if that is lower."""
    m, n, odds = len(network.supply), len(network.demand), network.odds[score]
    lowest, rise, lowest_rise = np.empty_like(tree), 0.0, 0.0
    for _ in range(min(strength(len(tree), tally), (m - 1) * (n - 1))):
        source = sink = draws = 0
        while not draws or is_basic(tree, source, m + sink):
            # All the weight may lie on arcs of the tree, or there may be none.
            weighted = draws < _REDRAWS and odds[-1] > 0
            source, sink = divmod(_draw(odds, tally) if weighted else below(tally, m * n), n)
            draws += 1
        rise += pivot(tree, arc_between(network, source, sink))
        tally.work += 8
        if rise < lowest_rise - network.tolerance:
            lowest_rise = rise
            copy(tree, lowest)
    if lowest_rise < 0:
        copy(lowest, tree)


@jit
def _draw(odds: Array, tally: Record) -> int:
    target, low, high = uniform(tally) * odds[-1], 0, len(odds) - 1
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if odds[middle] <= target else (low, middle)
    return low


@jit
def penalise(tree: Records, network: Network, prices: Prices, tally: Record, score: int) -> None:
    """Descend while the worst arcs in use have five times their charge."""
    m, n = len(network.supply), len(network.demand)
    arcs, badness, used = np.empty(len(tree), np.int64), np.empty(len(tree)), 0
    for at in range(len(tree)):
        node = tree[at]
        if node.flow:
            arcs[used] = min(at, node.parent) * n + max(at, node.parent) - m
            if score == BY_SLOPE:
                badness[used] = node.unit + node.fixed / node.flow
            elif score == AT_RANDOM:
                badness[used] = uniform(tally)
            else:
                badness[used] = network.scores[score, arcs[used]]
            used += 1
    count = min(strength(len(tree), tally), used)
    charges = np.empty(count)
    for place in range(count):
        worst = place
        for other in range(place, used):
            worst = other if badness[other] > badness[worst] else worst
        arcs[place], arcs[worst], badness[worst] = arcs[worst], arcs[place], badness[place]
        source, sink = divmod(arcs[place], n)
        charges[place] = network.fixed[sink, source]
        network.fixed[sink, source] *= 5
    tally.work += count * used // 30
    reload_costs(tree, network.unit, network.fixed)
    first_improvement(tree, network, prices, tally)
    for place in range(count):
        source, sink = divmod(arcs[place], n)
        network.fixed[sink, source] = charges[place]
    reload_costs(tree, network.unit, network.fixed)


@jit
def plant(tree: Records, network: Network, flows: Array) -> None:
    """Make `tree` from rows of [source, sink, amount] that close no cycle."""
    clear(tree, len(network.supply))
    for row in range(len(flows)):
        link(tree, arc_between(network, flows[row, 0], flows[row, 1]), flows[row, 2])
    connect(tree, network.ranked)


@jit
def greedy_flows(network: Network, tally: Record, slack: float) -> Array:
    """Fill one arc after another, drawn from the open ones within `slack` of the best score."""
    supply, demand, scores = network.supply.copy(), network.demand.copy(), network.scores[0]
    n = len(demand)
    flows, filled = np.empty((len(supply) + n, 3), np.int64), 0
    arcs, count = np.empty((len(scores), 2), np.uint32), len(scores)
    for arc in range(count):
        arcs[arc, 0], arcs[arc, 1] = divmod(arc, n)
    while True:
        kept, low, high = 0, np.inf, -np.inf
        for index in range(count):
            source, sink = arcs[index, 0], arcs[index, 1]
            if supply[source] and demand[sink]:
                arcs[kept, 0], arcs[kept, 1] = source, sink
                score = scores[source * n + sink]
                kept, low, high = kept + 1, min(low, score), max(high, score)
        if not (count := kept):
            return flows[:filled]
        index = below(tally, count)
        while scores[arcs[index, 0] * n + arcs[index, 1]] > low + slack * (high - low):
            index = below(tally, count)
        source, sink = arcs[index, 0], arcs[index, 1]
        amount = min(supply[source], demand[sink])
        supply[source] -= amount
        demand[sink] -= amount
        flows[filled, 0], flows[filled, 1], flows[filled, 2] = source, sink, amount
        filled += 1
