"""Annealing that merges and splits the trees of a forest.

A good plan falls into many groups whose supply and demand balance exactly, since each group saves
a fixed charge. Plain annealing freezes those groups long before it has found good ones. So the
empty arcs are cut, and each round forces two groups together and anneals within them alone, until
a pivot empties two arcs at once and they split, often in a new way.
"""

import math
from typing import Any

import numpy as np

from rlplug.envs import Array
from rlplug_fctp.search.state import (
    Network,
    Record,
    Records,
    below,
    inline,
    jit,
    signed,
    uniform,
)
from rlplug_fctp.search.tree import (
    as_arc,
    connect,
    copy,
    cost_of,
    cut_empty,
    evaluate,
    exchange,
    is_basic,
    link,
    pivot,
    walk,
)

# A row for each operator. The first three columns are in units of a typical fixed charge:
# the temperature of pivots; the share of a split's saving that is withheld, so that only a good
# split is taken; and the temperature at which a whole round is kept or undone. Then its sweeps.
HEATS = np.array(
    [
        [0.16, 0.75, 2.5, 12],
        [0.11, 0.75, 1.5, 15],
        [0.08, 0.70, 0.7, 21],
        [0.06, 0.65, 0.3, 30],
        [0.02, 0.30, 0.03, 15],
    ]
)
_WORK_PER_NODE = 45  # in one call
_FEWEST, _MOST = 4.0, 29.0  # candidate arcs for each node; a round draws between the two
_MERGE_SHARE = 0.4  # of a round's candidates, the best, which may merge groups
_MERGES_TRIED = 16
# The cost of a larger group swings so widely with the heat that no round of it would be kept.
_LARGEST_JUDGED = 100
_PAIR_SLOTS = 4096
_EXPONENTIAL = -np.log((np.arange(1024) + 0.5) / 1024)  # quantiles, to spare a logarithm


@jit
def anneal(tree: Records, best: Records, network: Network, tally: Record, heat: int) -> None:
    """A short stretch at one of the `HEATS`. `best` takes any better solution on the way."""
    ranked, nodes = network.ranked, len(tree)
    temperature, withheld = HEATS[heat, 0] * network.charge, HEATS[heat, 1] * network.charge
    before, arcs = np.empty_like(tree), np.empty(int(_MOST * nodes) + 1, ranked.dtype)
    bridges = np.zeros(_PAIR_SLOTS, np.uint32)
    allowance = _WORK_PER_NODE * nodes
    end = tally.work + allowance
    cut_empty(tree, tree[0].root)
    while tally.work < end:
        reach = int(nodes * _FEWEST * (_MOST / _FEWEST) ** uniform(tally))
        copy(tree, before)
        cost = tally.cost
        near = min(int(_MERGE_SHARE * reach), len(ranked))
        emptied, root = _merge(tree, ranked, near, bridges, temperature, withheld, tally)
        judged = emptied > 0 and tree[root].size <= _LARGEST_JUDGED
        count = _gather(tree, root, ranked, network.ranks, reach, arcs)
        if emptied > 1:
            cut_empty(tree, root)
            count = _drop_crossing(tree, arcs[:count])
        if tally.cost < tally.best:
            keep_if_best(tree, best, tally)
        tally.work += nodes // 4 + count // 8
        tally.stop = tally.work + allowance
        _sweep(tree, best, arcs[:count], HEATS[heat, 3], temperature, withheld, tally)
        if judged and tally.cost - cost > HEATS[heat, 2] * network.charge * _exponential(tally):
            copy(before, tree)
            tally.cost = cost
    connect(tree, ranked)
    connect(best, ranked)


@inline
def _exponential(tally: Record) -> float:
    return float(_EXPONENTIAL[np.uint64(below(tally, len(_EXPONENTIAL)))])


@jit
def _merge(
    tree: Records,
    arcs: Array,
    reach: int,
    bridges: Array,
    temperature: float,
    withheld: float,
    tally: Record,
) -> tuple[int, Any]:
    """Send flow out of one group and back by two new arcs: a cheap pair among a few drawn.

    `bridges` remembers the last arc drawn from each group to each other. Gives how many arcs
    emptied (none if no pair was found), and the root of the group to anneal.
    """
    least, chosen, chosen_back, chosen_emptied, tried = np.inf, 0, 0, 0, 0
    for _ in range(20 * _MERGES_TRIED):
        index = below(tally, reach)
        out = arcs[index]
        here, there = tree[out.source].root, tree[out.sink].root
        if here == there:
            continue
        bridges[(here * 157 + there) % _PAIR_SLOTS] = index
        index_back = signed(bridges[(there * 157 + here) % _PAIR_SLOTS])
        back = arcs[index_back]
        if tree[back.source].root != there or tree[back.sink].root != here:
            continue
        change, emptied = _price_merge(tree, out, back)
        # With Gumbel noise, the least is a draw from the Boltzmann distribution.
        score = change + withheld * emptied + temperature * math.log(_exponential(tally))
        if score < least:
            least, chosen, chosen_back, chosen_emptied = score, index, index_back, emptied
        tried += 1
        if tried == _MERGES_TRIED:
            break
    tally.work += 20 + 3 * tried
    if not tried:
        return 0, tree[below(tally, len(tree))].root
    link(tree, as_arc(arcs[chosen_back]), signed(0))
    tally.cost += pivot(tree, as_arc(arcs[chosen]))
    return chosen_emptied, tree[arcs[chosen].source].root


@inline
def _price_merge(tree: Records, out: Record, back: Record) -> tuple[float, int]:
    """The change of cost, and how many arcs would empty."""
    amount, unit, fixed, emptied, _ = walk(tree, out.source, back.sink)
    other, other_unit, other_fixed, other_emptied, _ = walk(tree, back.source, out.sink)
    if other < amount:
        amount, fixed, emptied = other, other_fixed, other_emptied
    elif other == amount:
        fixed, emptied = fixed + other_fixed, emptied + other_emptied
    slope = out.unit + back.unit + unit + other_unit
    return amount * slope + out.fixed + back.fixed + fixed, emptied


@jit
def _gather(tree: Records, root: Any, ranked: Array, ranks: Array, reach: int, arcs: Array) -> int:
    """Write to `arcs` those of the best `reach` that lie within one group. Gives their number."""
    count = 0
    for source in range(len(ranks)):
        if tree[source].root == root:
            for place in range(ranks.shape[1]):
                rank = ranks[source, place]
                if rank >= reach:
                    break
                arcs[np.uint64(count)] = ranked[rank]
                count += tree[ranked[rank].sink].root == root
    return count


@jit
def _sweep(
    tree: Records,
    best: Records,
    arcs: Array,
    sweeps: float,
    temperature: float,
    withheld: float,
    tally: Record,
) -> None:
    """Metropolis pivots on `arcs` in turn, through whatever groups their own one splits into."""
    count, index = len(arcs), below(tally, len(arcs))
    left = int(sweeps * count)
    while left > 0 and tally.work < tally.stop:
        left -= 1
        index = index + 1 if index + 1 < count else 0
        arc = as_arc(arcs[np.uint64(index)])
        if is_basic(tree, arc[0], arc[1]):
            continue
        change, amount, emptied, leaving = evaluate(tree, arc)
        tally.work += 1
        if change + withheld * (emptied - 1) < temperature * _exponential(tally):
            exchange(tree, arc, amount, leaving)
            tally.cost += change
            tally.work += 2
            if tally.cost < tally.best:
                keep_if_best(tree, best, tally)
            if emptied > 1:
                cut_empty(tree, tree[arc[0]].root)
                tally.work += len(tree) // 8 + count // 16
                kept = _drop_crossing(tree, arcs[:count])
                left, count = left * kept // count, kept


@jit
def _drop_crossing(tree: Records, arcs: Array) -> int:
    """Move the arcs that lie within a group to the front. Gives their number."""
    kept = 0
    for index in range(len(arcs)):
        within = tree[arcs[index].source].root == tree[arcs[index].sink].root
        arcs[np.uint64(kept)] = arcs[index]
        kept += within
    return kept


@jit
def keep_if_best(tree: Records, best: Records, tally: Record) -> None:
    """The cost is recounted, as a running sum drifts."""
    tally.cost = cost_of(tree)
    if tally.cost < tally.best * (1 - 1e-13):
        tally.best = tally.cost
        copy(tree, best)
