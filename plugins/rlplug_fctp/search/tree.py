"""A solution as a rooted forest, and the simplex pivot that changes it.

Between operators it is one spanning tree, in which some arcs may carry no flow.
"""

from typing import Any

import numpy as np

from rlplug.envs import Array
from rlplug_fctp.search.state import Record, Records, inline, jit, signed

Arc = tuple[Any, Any, float, float]  # source, sink (as a node), unit cost, fixed charge
_MORE_THAN_ANY_FLOW = 2**62


@inline
def as_arc(record: Record) -> Arc:
    return record.source, record.sink, record.unit, record.fixed


@inline
def is_basic(tree: Records, source: Any, sink: Any) -> bool:
    return bool((tree[source].parent == sink) | (tree[sink].parent == source))


@inline
def walk(tree: Records, source: Any, sink: Any) -> tuple[int, float, float, int, Any]:
    """What follows if flow enters at `sink` from `source` and goes back to it through the tree.

    Gives the most that can flow, the path's change of cost for each unit, its change of fixed
    charges, how many arcs empty, and the node under the dearest of those, which would leave.
    """
    amount, unit, charged, refunded = _MORE_THAN_ANY_FLOW, 0.0, 0.0, 0.0
    tied, leaving = 0, source
    while source != sink:
        lifts_source = tree[source].size < tree[sink].size
        at = source if lifts_source else sink
        node = tree[at]
        source = node.parent if lifts_source else source
        sink = sink if lifts_source else node.parent
        # Arithmetic, since branches here would be mispredicted half the time.
        gains = signed(node.is_source) ^ signed(lifts_source)
        limit = node.flow + gains * (_MORE_THAN_ANY_FLOW + 1)
        unit += node.unit * (2 * gains - 1)
        if node.flow == 0:
            charged += node.fixed
        if limit == amount:
            refunded = (refunded if tied else 0.0) + min(node.fixed, tree[leaving].fixed)
            leaving = at if node.fixed > tree[leaving].fixed else leaving
            tied += 1
        lower = limit < amount
        leaving = at if lower else leaving
        tied = 0 if lower else tied
        amount = min(amount, limit)
    refunded = (refunded if tied else 0.0) + tree[leaving].fixed
    return amount, unit, charged - refunded, tied + 1, leaving


@inline
def evaluate(tree: Records, arc: Arc) -> tuple[float, int, int, Any]:
    """The change of cost if `arc` enters, then the amount, arcs emptied and leaving node."""
    amount, unit, fixed, emptied, leaving = walk(tree, arc[0], arc[1])
    change = amount * (arc[2] + unit) + arc[3] + fixed if amount else 0.0
    return change, amount, emptied, leaving


@inline
def exchange(tree: Records, arc: Arc, amount: int, leaving: Any) -> None:
    """Bring `arc` in, given what `evaluate` found."""
    source, sink = arc[0], arc[1]
    moved, on_source_side = signed(tree[leaving].size), signed(tree[leaving].is_source)
    passed = 0
    while source != sink:
        lifts_source = tree[source].size < tree[sink].size
        at = source if lifts_source else sink
        node = tree[at]
        source = node.parent if lifts_source else source
        sink = sink if lifts_source else node.parent
        node.flow += amount * (2 * (signed(node.is_source) ^ signed(lifts_source)) - 1)
        other_side = on_source_side ^ signed(lifts_source)
        node.size += moved * (other_side - (1 - other_side) * passed)
        passed |= signed(at == leaving)
    below, above = (arc[0], arc[1]) if on_source_side else (arc[1], arc[0])
    _hang(tree, below, above, leaving, amount, arc[2], arc[3])


@jit
def pivot(tree: Records, arc: Arc) -> float:
    """Bring `arc` in, whatever that costs. Gives the change of cost."""
    change, amount, _, leaving = evaluate(tree, arc)
    exchange(tree, arc, amount, leaving)
    return change


@inline
def _hang(
    tree: Records, at: Any, parent: Any, top: Any, flow: int, unit: float, fixed: float
) -> None:
    """Hang the subtree of `top` by its node `at` from `parent`, reversing the links between."""
    total, size_below = signed(tree[top].size), 0
    while True:
        node = tree[at]
        node.parent, parent, following = parent, at, node.parent
        node.flow, flow = flow, node.flow
        node.unit, unit = unit, node.unit
        node.fixed, fixed = fixed, node.fixed
        node.size, size_below = total - size_below, signed(node.size)
        if at == top:
            return
        at = following


@jit
def link(tree: Records, arc: Arc, flow: int) -> None:
    """Join two trees of the forest."""
    below, above = arc[0], arc[1]
    if tree[tree[below].root].size > tree[tree[above].root].size:
        below, above = above, below
    old, new = tree[below].root, tree[above].root
    _resize_upwards(tree, above, signed(tree[old].size))
    _hang(tree, below, above, old, flow, arc[2], arc[3])
    for at in range(len(tree)):
        tree[at].root = new if tree[at].root == old else tree[at].root


@jit
def cut_empty(tree: Records, root: Any) -> None:
    """Remove the arcs that carry no flow from the tree of `root`."""
    members, count = np.empty(tree[root].size + 1, np.uint32), 0
    for at in range(len(tree)):
        members[count] = at
        count += tree[at].root == root
    for at in members[:count]:
        node = tree[at]
        if node.flow == 0 and node.parent != at:
            _resize_upwards(tree, node.parent, -signed(node.size))
            node.parent = at
    for at in members[:count]:
        top = at
        while tree[top].parent != top:
            top = tree[top].parent
        tree[at].root = top


@inline
def _resize_upwards(tree: Records, at: Any, change: Any) -> None:
    tree[at].size += change
    while tree[at].parent != at:
        at = tree[at].parent
        tree[at].size += change


@jit
def clear(tree: Records, sources: int) -> None:
    for at in range(len(tree)):
        node = tree[at]
        node.parent = node.root = at
        node.size, node.is_source, node.flow = 1, at < sources, 0
        node.unit = node.fixed = 0.0


@jit
def connect(tree: Records, ranked: Array) -> None:
    """Make the forest one tree, with the most promising arcs that join it, empty."""
    for index in range(len(ranked)):
        if tree[tree[0].root].size == len(tree):
            return
        arc = ranked[index]
        if tree[arc.source].root != tree[arc.sink].root:
            link(tree, as_arc(arc), signed(0))


@jit
def copy(tree: Records, into: Records) -> None:
    for at in range(len(tree)):
        into[at] = tree[at]


@jit
def cost_of(tree: Records) -> float:
    cost = 0.0
    for at in range(len(tree)):
        node = tree[at]
        cost += node.flow * node.unit + (node.fixed if node.flow else 0.0)
    return cost


def flows_of(tree: Records) -> Array:
    """Rows of [source, sink, amount] for every arc of the tree, the empty ones too."""
    at = (tree["parent"] != np.arange(len(tree))).nonzero()[0]
    source, sink = np.sort([at, tree["parent"][at]], 0)
    return np.stack([source, sink - int(tree["is_source"].sum()), tree["flow"][at]], 1)
