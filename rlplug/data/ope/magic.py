"""MAGIC (Thomas and Brunskill, 2016): the blend of j-step returns with the least expected error.

The j-step return g(j) follows the weighted logs through step j, and the model from there on.
"""

from collections.abc import Callable

import numpy as np
from scipy import optimize, special

from rlplug.data.ope.weights import Weights
from rlplug.envs.spaces import Array

FEWEST_EPISODES = 4
_HORIZONS, _GROUPS = 24, 25


def horizons(longest: int) -> Array:
    """The values of j. The first is the model alone, and the last is weighted DR."""
    return np.unique([-1, *(np.arange(1, _HORIZONS) * (longest // _HORIZONS)), longest - 1])


def shares(weights: Weights, start: Array, correction: Array) -> Array:
    """Each episode's part in each g(j): [episodes, horizons].

    `start` is the model's value of each episode, and `correction` each row's discounted surprise.
    """
    episodes = weights.episodes
    steps = horizons(episodes.longest)
    parts = np.zeros((len(episodes), len(steps)))
    parts[:, 0] = start / len(episodes)
    first_horizon = np.searchsorted(steps, episodes.step)
    np.add.at(parts, (episodes.index, first_horizon), weights.normalized() * correction)
    return parts.cumsum(1)


class Magic:
    """The covariance and the width of the interval behind the bias are those of all the logs."""

    def __init__(self, parts: Array, returns: Callable[[Array], Array]) -> None:
        """`parts` is from `shares`; `returns` gives [horizons, samples] for counts of episodes."""
        count = len(parts)
        self.covariance = count * np.cov(parts, rowvar=False)
        self._root = square_root(self.covariance)
        groups = min(count // 2, _GROUPS)
        group = np.arange(count) * groups // count
        within = returns(1.0 * (group[:, None] == np.arange(groups)))[-1]
        self.reach = special.stdtrit(groups - 1, 0.95) * within.std(ddof=1) / np.sqrt(groups)
        self._offset = within.mean() - parts[:, -1].sum()

    def __call__(self, returns: Array) -> float:
        """The blend of one sample's g(j). Bias is the distance from weighted DR's interval."""
        bias = np.maximum(np.abs(returns - returns[-1] - self._offset) - self.reach, 0)
        return float(blend(self._root, bias) @ returns)


def square_root(covariance: Array) -> Array:
    sizes, axes = np.linalg.eigh(covariance)
    return np.asarray((axes * np.sqrt(sizes.clip(0))).T)


def blend(root: Array, bias: Array) -> Array:
    """The x >= 0 with sum 1 that minimises x'(root'root + bias bias')x."""
    # Least squares with the sum as one more equation gives a multiple of the constrained optimum.
    errors = np.vstack([root, bias])
    system = np.vstack([errors / (np.abs(errors).max() or 1), np.ones_like(bias)])
    x, _ = optimize.nnls(system, np.append(np.zeros(len(errors)), 1), maxiter=10_000)
    return np.asarray(x / x.sum())
