"""Operators that go downhill, or as little uphill as they can."""

import numpy as np

from rlplug.envs import Array
from rlplug_fctp.search.pricing import Prices, price
from rlplug_fctp.search.state import (
    Network,
    Record,
    Records,
    below,
    inline,
    jit,
    signed,
    uniform,
    unsigned,
)
from rlplug_fctp.search.tree import Arc, as_arc, copy, evaluate, exchange, is_basic, pivot

_SHORT_LIST = 4  # candidate arcs for each node


@inline
def arc_between(network: Network, source: int, sink: int) -> Arc:
    unit, fixed = network.unit[sink, source], network.fixed[sink, source]
    return unsigned(source), unsigned(len(network.supply) + sink), unit, fixed


@jit
def first_improvement(tree: Records, network: Network, prices: Prices, tally: Record) -> None:
    """Scan the arcs in a circle and take each improving pivot, until a whole turn finds none.

    Prices go stale within a turn, so they only say which arcs are worth a walk, and a source
    waits for the next turn once one of them has proved wrong.
    """
    m, n = len(network.supply), len(network.demand)
    start, improved = below(tally, m), True
    while improved and tally.work < tally.stop:
        price(tree, network.unit, network.fixed, prices, tally)
        improved = False
        for turn in range(m):
            source = (start + turn) % m
            if prices.least[source] < -network.tolerance:
                for sink in range(n):
                    if prices.change[sink, source] < -network.tolerance:
                        arc = arc_between(network, source, sink)
                        if _improve(tree, arc, network.tolerance, tally):
                            improved = True
                        elif improved:
                            break
                tally.work += n // 30


@inline
def _improve(tree: Records, arc: Arc, tolerance: float, tally: Record) -> bool:
    """Bring `arc` in if that lowers the cost."""
    change, amount, _, leaving = evaluate(tree, arc)
    tally.work += 2
    if change >= -tolerance:
        return False
    exchange(tree, arc, amount, leaving)
    tally.work += 3
    return True


@jit
def best_improvement(tree: Records, network: Network, prices: Prices, tally: Record) -> None:
    m = len(network.supply)
    while tally.work < tally.stop:
        price(tree, network.unit, network.fixed, prices, tally)
        source = sink = 0
        for other in range(m):
            source = other if prices.least[other] < prices.least[source] else source
        if prices.least[source] >= -network.tolerance:
            return
        while prices.change[sink, source] > prices.least[source]:
            sink += 1
        pivot(tree, arc_between(network, source, sink))


@jit
def random_neighbourhoods(
    tree: Records, network: Network, prices: Prices, tally: Record, moves: int
) -> None:
    """Each move takes the best pivot among a twentieth of the arcs, even uphill."""
    m, n = len(network.supply), len(network.demand)
    change, width = prices.change.reshape(-1), prices.change.shape[1]
    deck = np.empty(m * n, np.uint32)
    for sink in range(n):
        for source in range(m):
            deck[sink * m + source] = sink * width + source
    lowest, rise, lowest_rise = np.empty_like(tree), 0.0, 0.0
    for _ in range(moves):
        if tally.work >= tally.stop:
            break
        price(tree, network.unit, network.fixed, prices, tally)
        chosen, least = -1, np.inf
        for drawn in range(max(m * n // 20, 1)):
            other = np.uint64(drawn + below(tally, m * n - drawn))
            arc = deck[other]
            deck[other], deck[drawn] = deck[drawn], arc
            if change[arc] < least and abs(change[arc]) > network.tolerance:
                chosen, least = signed(arc), change[arc]
        tally.work += m * n // 200
        if chosen >= 0:
            rise += pivot(tree, arc_between(network, chosen % width, chosen // width))
            if rise < lowest_rise - network.tolerance:
                lowest_rise = rise
                copy(tree, lowest)
    if lowest_rise < 0:
        copy(lowest, tree)


@jit
def travel(tree: Records, network: Network, tally: Record) -> None:
    """Give each source one pivot: its first that improves, or else its least bad, within 10%."""
    sinks, room = _shuffled(len(network.demand), tally), 0.1 * tally.cost
    for source in _shuffled(len(network.supply), tally):
        chosen, least = -1, room
        for sink in sinks:
            arc = arc_between(network, source, sink)
            if not is_basic(tree, arc[0], arc[1]):
                change = evaluate(tree, arc)[0]
                tally.work += 2
                if change < least:
                    chosen, least = sink, change
                if change < -network.tolerance:
                    break
        if chosen >= 0:
            room -= pivot(tree, arc_between(network, source, chosen))
        if tally.work >= tally.stop:
            return


@jit
def _shuffled(count: int, tally: Record) -> Array:
    order = np.empty(count, np.int64)
    for at in range(count):
        other = below(tally, at + 1)
        order[at] = order[other]
        order[other] = at
    return order


@inline
def short_list(network: Network) -> Array:
    return network.ranked[: _SHORT_LIST * (len(network.supply) + len(network.demand))]


@jit
def improve_among(tree: Records, arcs: Array, tolerance: float, tally: Record) -> None:
    """First improvement over `arcs` alone."""
    index, barren = below(tally, len(arcs)), 0
    while barren < len(arcs) and tally.work < tally.stop:
        index = index + 1 if index + 1 < len(arcs) else 0
        barren += 1
        arc = as_arc(arcs[index])
        if not is_basic(tree, arc[0], arc[1]) and _improve(tree, arc, tolerance, tally):
            barren = 0


@jit
def scale_slopes(tree: Records, network: Network, tally: Record) -> None:
    """Re-solve with each fixed charge spread over a flow, then descend on the true costs.

    An arc in use spreads it over its own flow, and any other over a random share of its capacity.
    """
    m, arcs = len(network.supply), short_list(network).copy()
    for index in range(len(arcs)):
        arc = arcs[index]
        most = min(network.supply[arc.source], network.demand[arc.sink - m])
        arc.unit += arc.fixed / (most * (0.25 + 0.75 * uniform(tally)))
        arc.fixed = 0.0
    for at in range(len(tree)):
        node = tree[at]
        node.unit += node.fixed / max(node.flow, 1)
        node.fixed = 0.0
    improve_among(tree, arcs, network.tolerance, tally)
    reload_costs(tree, network.unit, network.fixed)
    improve_among(tree, short_list(network), network.tolerance, tally)


@jit
def reload_costs(tree: Records, unit: Array, fixed: Array) -> None:
    sources = len(tree) - len(unit)
    for at in range(len(tree)):
        node = tree[at]
        if node.parent != at:
            source, sink = min(at, node.parent), max(at, node.parent) - sources
            node.unit, node.fixed = unit[sink, source], fixed[sink, source]
