"""The linear relaxation: a plain transportation problem, solved by HiGHS."""

from typing import Any, NamedTuple

import numpy as np
from scipy import optimize, sparse

from rlplug import UsageError
from rlplug.envs import Array

_AT_ONCE = 8  # arcs that each source and each sink brings into the LP in a round


class Relaxation(NamedTuple):
    bound: float  # its value, less whatever HiGHS's tolerances may have left unsaved
    flows: Array  # rows of [source, sink, amount], free of cycles
    reduced: Array  # [sources, sinks], reduced costs


def relax(supply: Array, demand: Array, cost: Array) -> Relaxation:
    """Few arcs matter, so the LP starts with the cheapest and takes in those that price out."""
    allowed = np.isfinite(cost)
    included = (_cheapest(cost) | _staircase(supply, demand)) & allowed
    # HiGHS's tolerances are absolute, so it gets costs of about 1.
    scale = np.median(positive) if len(positive := cost[included & (cost > 0)]) else 1.0
    while True:
        source, sink = included.nonzero()
        result = _solve(supply, demand, source, sink, cost[included] / scale)
        if result is None:
            if (included == allowed).all():
                raise UsageError("No plan can meet every demand over the arcs that are allowed.")
            included = allowed
            continue
        prices = result.eqlin.marginals * scale
        reduced = cost - prices[: len(supply), None] - prices[len(supply) :]
        cheaper = reduced < -1e-9 * scale
        if (wanted := cheaper & ~included).any():
            included = included | (wanted & _cheapest(np.where(wanted, reduced, np.inf)))
            continue
        flows = np.stack([source, sink, np.round(result.x).astype(np.int64)], 1)
        value = float(flows[:, 2] @ cost[included])
        if not 0 < (mean := value / demand.sum()) < scale / 100:
            unsaved = float(np.where(cheaper, -reduced, 0).max(0) @ demand)
            return Relaxation(max(value - unsaved, 0.0), flows[flows[:, 2] > 0], reduced)
        # Prohibitive costs set the scale, so HiGHS took the others for 0. An arc that is dearer
        # than this whole flow stays empty however dear it is.
        scale, cost = mean, np.where(allowed, np.minimum(cost, 2 * value), np.inf)


def _solve(supply: Array, demand: Array, source: Array, sink: Array, cost: Array) -> Any:
    """HiGHS's result, or None if these arcs cannot carry the flow."""
    if not len(cost):
        return None
    rows, columns = np.r_[source, len(supply) + sink], np.tile(np.arange(len(cost)), 2)
    shape = len(supply) + len(demand), len(cost)
    matrix = sparse.coo_array((np.ones(len(rows)), (rows, columns)), shape)
    # The simplex method ends on a vertex, whose flow is whole and has no cycle.
    result = optimize.linprog(
        cost,
        A_eq=matrix,
        b_eq=np.r_[supply, demand],
        method="highs-ds",
        options={"presolve": False},
    )
    if result.status not in (0, 2):
        raise UsageError(f"HiGHS could not solve its linear relaxation: {result.message}")
    return result if result.success else None


def _cheapest(cost: Array) -> Array:
    chosen = np.zeros(cost.shape, bool)
    for axis, length in enumerate(cost.shape):
        count = min(_AT_ONCE, length)
        places = cost.argpartition(count - 1, axis).take(range(count), axis)
        np.put_along_axis(chosen, places, True, axis)
    return chosen


def _staircase(supply: Array, demand: Array) -> Array:
    """The arcs of the north-west corner rule, which can always carry the flow."""
    supplied, demanded = supply.cumsum(), demand.cumsum()
    steps = np.union1d(supplied, demanded)
    chosen = np.zeros((len(supply), len(demand)), bool)
    chosen[supplied.searchsorted(steps), demanded.searchsorted(steps)] = True
    return chosen
