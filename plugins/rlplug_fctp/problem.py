"""An instance made ready to search: balanced, bounded, and with its arcs scored and ranked."""

import numpy as np

from rlplug import UsageError
from rlplug.envs import Array
from rlplug_fctp.instance import Instance
from rlplug_fctp.relaxation import relax
from rlplug_fctp.search.state import ARC, LANES, Network, jit


class Problem:
    def __init__(self, instance: Instance, kick_weights: str = "score") -> None:
        self.instance = instance
        # Nodes with no quantity are dropped, and a last sink takes any surplus for free.
        self._sources, self._sinks = instance.supply.nonzero()[0], instance.demand.nonzero()[0]
        supply, demand = instance.supply[self._sources], instance.demand[self._sinks]
        kept = np.ix_(self._sources, self._sinks)
        unit, fixed = instance.unit[kept], instance.fixed[kept]
        if not len(supply):
            supply, unit, fixed = np.ones(1, np.int64), np.zeros((1, 0)), np.zeros((1, 0))
        if surplus := supply.sum() - demand.sum():
            demand = np.append(demand, surplus)
            unit, fixed = (np.pad(matrix, ((0, 0), (0, 1))) for matrix in (unit, fixed))

        most = np.minimum.outer(supply, demand)
        try:
            lower, self.relaxed_flows, reduced = relax(supply, demand, unit + fixed / most)
        except UsageError as error:
            raise UsageError(f"Cannot solve {instance.name}. {error}") from None
        upper = instance.cost(self.plan(self.relaxed_flows))
        self.lower_bound = min(lower, upper)

        # An arc that alone costs more than a known plan is as good as forbidden. One finite
        # charge for them all keeps sums exact enough.
        barred = unit + fixed > upper
        unit, fixed = np.where(barred, 0.0, unit), np.where(barred, 2 * upper + 1, fixed)
        charges = fixed[self.relaxed_flows[:, 0], self.relaxed_flows[:, 1]]
        promise = np.where(barred, np.inf, reduced * most)
        promise[:, len(self._sinks) :] = -np.inf  # any source may be the one to keep its stock
        ranked = _ranked(promise, unit, fixed)
        scores = arc_scores(supply, demand, unit, fixed).reshape(3, -1)
        self.network = Network(
            supply=supply,
            demand=demand,
            unit=_by_sink(unit),
            fixed=_by_sink(fixed),
            scores=scores.astype(np.float32),
            odds=np.array([_kick_weights(row, kick_weights).cumsum() for row in scores]),
            ranked=ranked,
            ranks=ranked["source"].argsort(kind="stable").astype(np.uint32).reshape(unit.shape),
            upper=upper,
            span=max(upper - self.lower_bound, 1e-9 * upper) or 1.0,
            charge=float(charges[charges > 0].mean()) if charges.any() else 0.0,
            tolerance=1e-11 * (upper or 1.0),
        )

    def plan(self, flows: Array) -> Array:
        """Flows of the balanced network as sorted rows of the instance's [source, sink, amount]."""
        source, sink, amount = flows[(flows[:, 1] < len(self._sinks)) & (flows[:, 2] > 0)].T
        rows = np.stack([self._sources[source], self._sinks[sink], amount], 1)
        return rows[np.lexsort((sink, source))]


def arc_scores(supply: Array, demand: Array, unit: Array, fixed: Array) -> Array:
    """Tybirk's g1, g2 and g3, as [3, sources, sinks]. Low is good."""
    spread = unit + fixed / np.minimum.outer(supply, demand)
    in_row, in_column = np.sort(spread, 1)[:, :5].mean(1), np.sort(spread, 0)[:5].mean(0)
    relative = spread - np.maximum.outer(in_row, in_column)
    rest = _leftover(supply, demand, unit, fixed, fixed.argsort())
    unit, fixed = unit.T.copy(), fixed.T.copy()
    rest += _leftover(demand, supply, unit, fixed, fixed.argsort()).T
    return np.stack([spread, relative, relative + rest])


@jit
def _leftover(own: Array, other: Array, unit: Array, fixed: Array, by_charge: Array) -> Array:
    """For each arc, the least unit cost of sending elsewhere what its row would still hold."""
    least, rivals = np.zeros(unit.shape), np.empty(len(other), np.int64)
    for row in range(len(own)):
        # Two arcs that are cheaper both ways rule an arc out, so few are left to try.
        count, lowest, second = 0, np.inf, np.inf
        for place in range(len(other)):
            rival = by_charge[row, place]
            if unit[row, rival] < second:
                second = max(lowest, unit[row, rival])
                lowest = min(lowest, unit[row, rival])
                rivals[count] = rival
                count += 1
        for column in range(len(other)):
            left, cheapest = own[row] - other[column], np.inf
            for place in range(count if left > 0 else 0):
                if rivals[place] != column:
                    cost = unit[row, rivals[place]] + fixed[row, rivals[place]] / left
                    cheapest = min(cheapest, cost)
            least[row, column] = cheapest if cheapest < np.inf else 0.0
    return least


def _kick_weights(scores: Array, kind: str) -> Array:
    if kind == "rank":
        return np.asarray(1 / (1 + scores.argsort(kind="stable").argsort()))
    return np.asarray(scores.max() - scores)


def _ranked(promise: Array, unit: Array, fixed: Array) -> Array:
    order = np.lexsort((fixed.ravel(), promise.ravel()))
    source, sink = np.divmod(order, unit.shape[1])
    arcs = np.zeros(len(order), ARC)
    arcs["source"], arcs["sink"] = source, len(unit) + sink
    arcs["unit"], arcs["fixed"] = unit[source, sink], fixed[source, sink]
    return arcs


def _by_sink(matrix: Array) -> Array:
    return np.ascontiguousarray(np.pad(matrix.T, ((0, 0), (0, -len(matrix) % LANES))))
