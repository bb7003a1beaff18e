"""The estimators, as functions of how often each episode is counted.

Counting each once gives the estimates, and random counts give the bootstrap.
"""

import attrs
import numpy as np

from rlplug.data.ope import magic
from rlplug.data.ope.episodes import Episodes, surprise
from rlplug.data.ope.weights import Weights
from rlplug.envs.spaces import Array

PER_ROW = ("dm", "ips", "dr")  # the mean reward of one decision, in the logged states
PER_EPISODE = ("fqe", "sdr", "wdr", "magic")  # the mean discounted return


@attrs.frozen(kw_only=True, eq=False)
class Predictions:
    """What the models say of each row."""

    reward: Array  # of the logged action
    policy_reward: Array  # of the scored policy's action
    q: Array  # the return of the logged action, with the scored policy acting after it
    v: Array  # the return of the scored policy


class Estimators:
    """Without `weights` there are only the direct methods, `dm` and `fqe`."""

    def __init__(
        self,
        episodes: Episodes,
        reward: Array,
        model: Predictions,
        weights: Weights | None,
        gamma: float,
    ) -> None:
        self.episodes, self._weights = episodes, weights
        self.magic: magic.Magic | None = None
        discount = float(gamma) ** episodes.step
        self._start = model.v[episodes.starts]
        self._correction = discount * surprise(reward, model.q, model.v, gamma * ~episodes.ended)
        per_row = {"logged_reward": reward, "dm": model.policy_reward}
        self._per_episode = {"logged_return": episodes.total(discount * reward), "fqe": self._start}
        self.pooled_errors: dict[str, float] = {}
        if weights is not None:
            per_row["ips"] = weights.ratio * reward
            per_row["dr"] = model.policy_reward + weights.ratio * (reward - model.reward)
            # The recursion of Jiang and Li (2016), unrolled.
            corrections = episodes.total(weights.cumulative * self._correction)
            self._per_episode["sdr"] = self._start + corrections
            self.pooled_errors = _pooled_errors(weights, reward - model.reward, self._correction)
            if len(episodes) >= magic.FEWEST_EPISODES:
                parts = magic.shares(weights, self._start, self._correction)
                self.magic = magic.Magic(parts, self.step_returns)
        self._per_row = {name: episodes.total(values) for name, values in per_row.items()}

    def __call__(self, counts: Array) -> dict[str, Array]:
        """Each estimate and the logs' own scores, [samples], from counts [episodes, samples]."""
        rows, count = self.episodes.lengths @ counts, counts.sum(0)
        found = {name: totals @ counts / rows for name, totals in self._per_row.items()}
        found |= {name: values @ counts / count for name, values in self._per_episode.items()}
        if self._weights is not None:
            returns = self.step_returns(counts)
            found["wdr"] = returns[-1]
            if self.magic:
                found["magic"] = np.array([self.magic(sample) for sample in returns.T])
        return found

    def values(self) -> dict[str, float]:
        once = np.ones((len(self.episodes), 1))
        return {name: float(value[0]) for name, value in self(once).items()}

    def step_returns(self, counts: Array) -> Array:
        """MAGIC's g(j), [horizons, samples]: the model's value plus the corrections through j."""
        assert self._weights is not None
        start = self._start @ counts / counts.sum(0)
        returns = np.vstack([start, self._weights.means(self._correction, counts)]).cumsum(0)
        return np.asarray(returns[magic.horizons(self.episodes.longest) + 1])


def _pooled_errors(weights: Weights, residual: Array, correction: Array) -> dict[str, float]:
    """The standard error that weighting would add if any row could have had any row's surprise.

    Rare large outcomes are mostly in rows of little weight, where no resample makes them count.
    With heavy tails, the bootstrap alone is then far too sure.
    """
    step, ratio = weights.episodes.step, weights.ratio
    squares = (np.bincount(step, correction**2) / np.bincount(step))[step]
    per_episode = (weights.normalized() - 1 / len(weights.episodes)) ** 2 @ squares
    per_row = np.square(residual).mean() * np.square(ratio - 1).mean() / len(ratio)
    errors = {"ips": per_row, "dr": per_row, "sdr": per_episode, "wdr": per_episode}
    return {name: float(np.sqrt(variance)) for name, variance in errors.items()}
