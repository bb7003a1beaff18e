"""Play whole episodes on given seeds, several at a time."""

from collections.abc import Callable, Iterable, Mapping

import numpy as np
import torch

from rlplug.envs.checks import Checks
from rlplug.envs.gym_batch import EnvFailure
from rlplug.envs.simulator import Array, Simulator
from rlplug.kit.actions import Actions
from rlplug.runs.process import seeded, torch_threads
from rlplug.runs.scores import Scores
from rlplug_core.errors import RunError

Player = Callable[[Mapping[str, Array]], Array]


def play(
    player: Player | None,
    envs: Simulator,
    seeds: range,
    *,
    max_steps: int,
    epsilon: float = 0.0,
    heartbeat: Callable[[], object] = lambda: None,
) -> Scores:
    """One episode for each seed. A `player` of None is uniformly random."""
    episodes = _Episodes(envs, seeds)
    actions = Actions(envs.spec)
    seen = envs.seen | {"seed": episodes.seed, "step": episodes.length}
    with seeded(seeds.start), torch_threads(1):
        try:
            episodes.start(range(envs.count))
            while not envs.idle.all():
                heartbeat()
                played = player(seen) if player else envs.spec.blank_played(envs.count)
                if epsilon or not player:
                    noise = _noise(episodes.seed, episodes.length, 1 + actions.parts)
                    mask = torch.from_numpy(envs.seen["mask"]) if envs.spec.masked else None
                    random = actions(actions.uniform(torch.from_numpy(noise[:, 1:]), mask).action)
                    exploring = noise[:, 0] < (epsilon if player else 1)
                    played[exploring] = random.numpy()[exploring]
                episodes.step(played, max_steps)
        except EnvFailure as failure:
            seed, step = episodes.seed[failure.index], episodes.length[failure.index]
            raise RunError(
                f"In evaluation, at step {step} on seed {seed}, the environment {failure}."
            ) from failure
    return Scores([episodes.returns[seed] for seed in seeds], episodes.capped)


class _Episodes:
    """Hands the next seed to whichever environment is free, so each seed counts exactly once."""

    def __init__(self, envs: Simulator, seeds: range) -> None:
        self._envs, self._checks, self._waiting = envs, Checks(envs), iter(seeds)
        self.seed = np.full(envs.count, seeds.start)
        self.length = np.zeros(envs.count, np.int64)
        self._total = np.zeros(envs.count)
        self.returns: dict[int, float] = {}
        self.capped = 0

    def start(self, indices: Iterable[int]) -> None:
        envs = self._envs
        for index in indices:
            seed = next(self._waiting, None)
            envs.idle[index] = seed is None
            self.seed[index] = self.seed[index] if seed is None else seed
            self.length[index] = self._total[index] = 0
            if seed is not None or not envs.skips_idle:
                envs.reset(index, int(self.seed[index]))
        self._checks.require_finite()
        self._checks.settle_masks(~envs.idle)

    def step(self, played: Array, max_steps: int) -> None:
        envs = self._envs
        self.length += 1
        envs.step(played)
        self._checks.require_finite()
        self._total += envs.reward
        ended = envs.terminated | envs.truncated
        self._checks.settle_masks(~(ended | envs.idle))
        stopped = ended | (self.length >= max_steps)
        if envs.skips_idle:
            stopped &= ~envs.idle
        if finished := stopped.nonzero()[0].tolist():
            for index in finished:
                if not envs.idle[index]:
                    self.returns[int(self.seed[index])] = float(self._total[index])
                    self.capped += not ended[index]
            self.start(finished)


def _noise(seed: Array, step: Array, width: int) -> Array:
    """Uniforms that depend on an episode's seed and step alone, not on its place in the batch."""
    x = _mix(_mix(seed.astype(np.uint64)) + step.astype(np.uint64))
    bits = _mix(x[:, None] + np.arange(width, dtype=np.uint64))
    return (bits >> np.uint64(11)) * 2.0**-53


def _mix(x: Array) -> Array:
    """The SplitMix64 hash (Steele et al., 2014)."""
    x = x + np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        x = (x ^ (x >> np.uint64(shift))) * np.uint64(factor)
    return np.asarray(x ^ (x >> np.uint64(31)))
