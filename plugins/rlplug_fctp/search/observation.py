"""What the agent sees and earns, measured against the relaxation and never a best-known value."""

import math

from rlplug.envs import Array
from rlplug_fctp.search.operators import CLASSIC, OPERATORS, apply
from rlplug_fctp.search.state import WINDOW, Network, State, jit
from rlplug_fctp.search.tree import cost_of

PROGRESS, BEST_PROGRESS, EMPTY_SHARE, FELL, FIXED_SHARE, FALLS, STALE = range(7)
# Then, for the classic operators: the last three actions, one-hot, and each one's recent share.
_CLASSIC_HISTORY = 7
ABOVE_BEST, STORED_ABOVE_BEST, AT_OPTIMUM, SPAN, LEFT = range(75, 80)
_ADDED_HISTORY = 80  # the same for the other operators
SIZE = _ADDED_HISTORY + 4 * (OPERATORS - CLASSIC)
BOUND = 50.0


@jit
def advance(network: Network, state: State, action: int, obs: Array) -> float:
    """Play and observe. Gives the fall of the best cost, as a share of the relaxation's gap."""
    tally = state.tally[0]
    cost, best = tally.cost, tally.best
    apply(network, state, action)
    state.recent[tally.steps % WINDOW, 0] = action
    state.recent[tally.steps % WINDOW, 1] = tally.cost < cost - network.tolerance
    tally.steps += 1
    if tally.best < best:
        tally.improved = tally.work
    observe(network, state, obs)
    return float(best - tally.best) / network.span


@jit
def observe(network: Network, state: State, obs: Array) -> None:
    tree, tally, span = state.current, state.tally[0], network.span
    empty, charges = -1, 0.0  # the root has no arc
    for at in range(len(tree)):
        empty += tree[at].flow == 0
        charges += tree[at].fixed if tree[at].flow else 0.0
    for at in range(SIZE):
        obs[at] = 0
    obs[PROGRESS] = _squash((network.upper - tally.cost) / span)
    obs[BEST_PROGRESS] = (network.upper - tally.best) / span
    obs[EMPTY_SHARE] = empty / (len(tree) - 1)
    obs[FIXED_SHARE] = charges / tally.cost if tally.cost else 0.0
    obs[STALE] = min((tally.work - tally.improved) / tally.budget, 1.0)
    obs[ABOVE_BEST] = _squash((tally.cost - tally.best) / span)
    obs[STORED_ABOVE_BEST] = _squash((cost_of(state.stored) - tally.best) / span)
    obs[AT_OPTIMUM] = tally.at_optimum
    obs[SPAN] = span / network.upper if network.upper else 0.0
    obs[LEFT] = max(1 - tally.work / tally.budget, 0.0)
    for age in range(min(tally.steps, WINDOW)):
        slot = (tally.steps - 1 - age) % WINDOW
        action, fell = state.recent[slot, 0], state.recent[slot, 1]
        if action < CLASSIC:
            at, stride = _CLASSIC_HISTORY + action, CLASSIC
        else:
            at, stride = _ADDED_HISTORY + action - CLASSIC, OPERATORS - CLASSIC
        if age == 0:
            obs[FELL] = fell
        if age < 3:
            obs[at + age * stride] = 1
        obs[at + 3 * stride] += 1 / WINDOW
        obs[FALLS] += fell / WINDOW


@jit
def _squash(value: float) -> float:
    return min(max(math.asinh(value), -BOUND), BOUND)
