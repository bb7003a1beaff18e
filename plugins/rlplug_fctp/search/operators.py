"""The actions by number, and one call that runs any of them."""

import enum

from rlplug_fctp.search import descent, kicks
from rlplug_fctp.search.anneal import anneal, keep_if_best
from rlplug_fctp.search.pricing import blank_prices
from rlplug_fctp.search.state import Network, State, inline, jit
from rlplug_fctp.search.tree import copy


class Operator(enum.IntEnum):
    FIRST = 0
    BEST = 1
    RNLS_LONG = 2
    RNLS_SHORT = 3
    KICK = 4
    KICK_G1 = 5
    KICK_G2 = 6
    KICK_G3 = 7
    LOAD_BEST = 8
    STORE = 9
    LOAD_STORED = 10
    TRAVEL = 11
    PENALISE_G1 = 12
    PENALISE_G2 = 13
    PENALISE_G3 = 14
    PENALISE_SLOPE = 15
    PENALISE_RANDOM = 16
    SHORT_LIST = 17
    SCALE_SLOPES = 18
    ANNEAL_HOT = 19
    ANNEAL_WARM = 20
    ANNEAL_MILD = 21
    ANNEAL_COOL = 22
    ANNEAL_COLD = 23


OPERATORS = len(Operator)
CLASSIC = 17  # the first so many are those of Tybirk (2019)
LEAST_WORK = 400  # what a step costs in itself, so that no action is free
_MOST_WORK = 10_000_000  # a descent on a huge instance gives up here, and can be called again


@jit
def apply(network: Network, state: State, action: int) -> None:
    tree, tally = state.current, state.tally[0]
    tally.work += LEAST_WORK
    tally.stop = tally.work + _MOST_WORK
    if action >= Operator.ANNEAL_HOT:
        anneal(tree, state.best, network, tally, action - Operator.ANNEAL_HOT.value)
    elif action == Operator.SCALE_SLOPES:
        descent.scale_slopes(tree, network, tally)
    elif action == Operator.SHORT_LIST:
        descent.improve_among(tree, descent.short_list(network), network.tolerance, tally)
    elif action == Operator.LOAD_BEST:
        copy(state.best, tree)
    elif action == Operator.STORE:
        copy(tree, state.stored)
    elif action == Operator.LOAD_STORED:
        copy(state.stored, tree)
    elif action == Operator.TRAVEL:
        descent.travel(tree, network, tally)
    elif action == Operator.KICK:
        kicks.kick(tree, network, tally, kicks.strength(len(tree), tally))
    elif Operator.KICK_G1 <= action <= Operator.KICK_G3:
        kicks.weighted_kick(tree, network, tally, action - Operator.KICK_G1.value)
    else:
        _apply_priced(network, state, action)
    if action != Operator.STORE:
        tally.at_optimum = action <= Operator.BEST and tally.work < tally.stop
    keep_if_best(tree, state.best, tally)


@inline
def _apply_priced(network: Network, state: State, action: int) -> None:
    tree, tally = state.current, state.tally[0]
    prices = blank_prices(len(tree), network.unit)
    if action == Operator.FIRST:
        descent.first_improvement(tree, network, prices, tally)
    elif action == Operator.BEST:
        descent.best_improvement(tree, network, prices, tally)
    elif action <= Operator.RNLS_SHORT:
        moves = 50 if action == Operator.RNLS_LONG else max((len(tree) - 1) // 5, 1)
        descent.random_neighbourhoods(tree, network, prices, tally, moves)
    else:
        kicks.penalise(tree, network, prices, tally, action - Operator.PENALISE_G1.value)
