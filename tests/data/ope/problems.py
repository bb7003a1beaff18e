"""Small problems whose true values are known, and their logs."""

import attrs
import numpy as np
import torch
from gymnasium import spaces

from rlplug.data import Dataset
from rlplug.data.ope.decisions import Scored
from rlplug.data.ope.episodes import Episodes
from rlplug.data.ope.estimators import Estimators, Predictions
from rlplug.data.ope.report import assess
from rlplug.data.ope.weights import Weights
from rlplug.envs import Spec
from rlplug.kit import Seen
from rlplug.runs.process import seeded, torch_threads


def endings(lengths):
    return np.isin(np.arange(1, sum(lengths) + 1), np.cumsum(lengths))


def estimators(lengths, reward, ratio, gamma=1.0, **predicted):
    """On tables in place of networks. What is not `predicted` is 0."""
    episodes = Episodes(endings(lengths))
    model = {
        name: np.asarray(predicted.get(name.replace("reward", "r"), np.zeros(len(reward))), float)
        for name in attrs.fields_dict(Predictions)
    }
    weights = Weights(episodes, np.asarray(ratio, float))
    return Estimators(episodes, np.asarray(reward, float), Predictions(**model), weights, gamma)


def dataset(spec, ended, seen, action, reward, propensity=None, **metrics):
    """Evaluation reads no next observation, so each is the row's own."""
    columns = {
        name: np.asarray(seen[name], blank.dtype) for name, blank in spec.blank_seen(0).items()
    }
    columns |= {f"next_{name}": column for name, column in columns.items()}
    numbers = {"reward": reward} | {f"metrics/{name}": values for name, values in metrics.items()}
    numbers |= {} if propensity is None else {"propensity": propensity}
    columns |= {name: np.asarray(values, np.float32) for name, values in numbers.items()}
    columns |= {"terminated": np.zeros_like(ended), "truncated": ended}
    columns["action"] = np.asarray(action, spec.actions.dtype)
    return Dataset(name="logs", spec=spec, columns=columns)


def scored(greedy, **options):
    """`greedy` sees the raw columns."""

    def inputs(columns):
        return Seen(columns["obs"], columns.get("mask"), columns.get("candidates"))

    return Scored(inputs=inputs, greedy=greedy, **options)


def report(logs, policy, gamma=1.0, seed=0, **options):
    with seeded(seed), torch_threads(1):
        return assess(logs, policy, gamma=gamma, seed=seed, **options)


@attrs.frozen
class Ladder:
    """Action 1 climbs a rung and action 0 drops one, 4 times in 5. Height pays, and climbing costs.

    A policy is its chance of climbing from each rung.
    """

    length: int = 4
    rungs: int = 3
    fall: float = 0.0  # the chance that an episode ends after a step on the lowest rung

    @property
    def spec(self):
        return Spec(spaces.Box(0, 1, (self.rungs,)), spaces.Discrete(2))

    @property
    def pay(self):
        return np.linspace(1, 3, self.rungs)[:, None] - [0, 0.3]

    @property
    def moves(self):
        here = np.eye(self.rungs)
        reached = np.clip(np.arange(self.rungs)[:, None] + [-1, 1], 0, self.rungs - 1)
        return 0.8 * here[reached] + 0.2 * here[:, None]

    @property
    def survival(self):
        return 1 - self.fall * (np.arange(self.rungs) == 0)

    def table(self, climb):
        climb = np.broadcast_to(climb, self.rungs)
        return np.stack([1 - climb, climb], 1)

    def q(self, climb, gamma=1.0):
        """[steps, rungs, actions]"""
        tables, value = [], np.zeros(self.rungs)
        for _ in range(self.length):
            tables.append(self.pay + gamma * self.survival[:, None] * (self.moves @ value))
            value = (tables[-1] * self.table(climb)).sum(1)
        return np.array(tables[::-1])

    def value(self, climb, gamma=1.0):
        return (self.q(climb, gamma)[0] * self.table(climb)).sum(1).mean()

    def reward_per_row(self, climb, logging):
        """The mean reward of `climb` in the states that `logging` visits."""
        visits, here = 0, np.full(self.rungs, 1 / self.rungs)
        for _ in range(self.length):
            visits = visits + here
            here = np.einsum("s,sa,sat->t", here * self.survival, self.table(logging), self.moves)
        return visits @ (self.pay * self.table(climb)).sum(1) / visits.sum()

    def logs(self, climb, count, seed=0):
        rng, chance = np.random.default_rng(seed), self.table(climb)
        rung, alive, steps = rng.integers(self.rungs, size=count), np.ones(count, bool), []
        for _ in range(self.length):
            action = (rng.random(count) < chance[rung, 1]).astype(int)
            steps.append((rung, action, alive))
            alive = alive & (rng.random(count) < self.survival[rung])
            rung = (self.moves[rung, action].cumsum(1)[:, :-1] < rng.random((count, 1))).sum(1)
        rung, action, alive = (np.stack(column, 1) for column in zip(*steps, strict=True))
        rung, action = rung[alive], action[alive]
        reward = self.pay[rung, action] + rng.normal(size=len(rung))
        seen, ended = {"obs": np.eye(self.rungs)[rung]}, endings(alive.sum(1))
        return dataset(self.spec, ended, seen, action, reward, chance[rung, action], effort=action)


def always(action):
    return lambda seen: torch.full((len(seen.obs),), action)
