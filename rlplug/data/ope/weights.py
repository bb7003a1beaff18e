"""Importance weights: how much more often the scored policy would have done what was logged."""

import numpy as np
from scipy import sparse

from rlplug.data.ope.episodes import Episodes
from rlplug.envs.spaces import Array

_LARGEST_LOG = 200.0  # sums of squares of such weights are still finite


class Weights:
    """From each row's ratio of the scored policy's probability to the logged one.

    A product of ratios overflows within some hundreds of steps, so products are kept as logs, and
    those that are to be normalised are first divided by the largest of their step.
    """

    def __init__(self, episodes: Episodes, ratio: Array) -> None:
        self.episodes, self.ratio = episodes, ratio
        with np.errstate(divide="ignore"):
            logs = episodes.running_total(np.log(ratio))
        self.cumulative = np.exp(np.minimum(logs, _LARGEST_LOG))

        # An episode that has ended keeps its last weight, and still counts in the normaliser.
        final = logs[episodes.ended]
        self._lengths, length = np.unique(episodes.lengths, return_inverse=True)
        self._final_peak = _peaks(final, length, len(self._lengths))
        scaled = np.exp(final - self._final_peak[length])
        self._final = sparse.csc_array((scaled, (length, np.arange(len(episodes)))))
        self._over = np.searchsorted(self._lengths, np.arange(episodes.longest), side="right")
        peak_of_ended = np.maximum.accumulate(np.append(-np.inf, self._final_peak))[self._over]
        self._peak = np.maximum(_peaks(logs, episodes.step, episodes.longest), peak_of_ended)
        self._scaled = np.exp(logs - self._peak[episodes.step])

    def through(self, steps: int) -> Array:
        """Each episode's weight over its first `steps` steps."""
        episodes = self.episodes
        return np.asarray(
            self.cumulative[episodes.starts + np.minimum(episodes.lengths, steps) - 1]
        )

    def normalized(self) -> Array:
        """Each row's share of all the weight at its step; an equal share if there is none."""
        count = len(self.episodes)
        total = self._totals(np.ones((count, 1)))[self.episodes.step, 0]
        return np.asarray(
            np.divide(self._scaled, total, out=np.full_like(total, 1 / count), where=total > 0)
        )

    def means(self, values: Array, counts: Array) -> Array:
        """The weighted mean of rows' `values` at each step, for several samples of episodes.

        `counts` is [episodes, samples]: how often each sample holds each. Gives [steps, samples].
        """
        totals = self._totals(counts)
        means = self._by_step(self._scaled * values, counts) / np.where(totals > 0, totals, 1)
        if not totals.all():
            means = np.where(totals > 0, means, self._by_step(values, counts) / counts.sum(0))
        return np.asarray(means)

    def _totals(self, counts: Array) -> Array:
        with np.errstate(divide="ignore"):
            logs = np.log(self._final @ counts) + self._final_peak[:, None]
        ended = np.logaddexp.accumulate(np.insert(logs, 0, -np.inf, axis=0))[self._over]
        return np.asarray(self._by_step(self._scaled, counts) + np.exp(ended - self._peak[:, None]))

    def _by_step(self, values: Array, counts: Array) -> Array:
        episodes = self.episodes
        bounds = np.append(episodes.starts, len(values))
        return np.asarray(sparse.csc_array((values, episodes.step, bounds)) @ counts)


def effective_size(weights: Array) -> float:
    """How many equally weighted samples would tell as much (Kish, 1965)."""
    if not weights.any():
        return 0.0
    scaled = weights / weights.max()
    return float(scaled.sum() ** 2 / np.square(scaled).sum())


def _peaks(logs: Array, group: Array, groups: int) -> Array:
    """The largest of each group, but finite, so that it can be subtracted."""
    peaks = np.full(groups, -1e300)
    np.maximum.at(peaks, group, logs)
    return peaks
