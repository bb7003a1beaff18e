"""Images in replay, each frame stored once however many observations it is part of."""

from collections.abc import Mapping

import numpy as np

from rlplug.envs.memory import unwritten
from rlplug.envs.simulator import Array


class Frames:
    """A slot holds the frame that its step added; an episode's first observation is set aside."""

    def __init__(self, example: Array, rows: int, depth: int) -> None:
        self._envs, self._shape = len(example), example.shape[1:]
        self._depth = max(depth, 1)
        self._frames = unwritten(rows * self._envs, example[:, 0] if depth else example)
        self._age = np.full(len(self._frames), self._depth, np.int32)  # steps into the episode
        self._openings: dict[int, Array] = {}
        self.next_age = np.zeros(self._envs, np.int32)

    def add(self, row: int, obs: Array, next_obs: Array, ended: Array) -> None:
        obs, next_obs = self._as_stacks(obs), self._as_stacks(next_obs)
        for env, age in enumerate(self.next_age.tolist()):
            slot = row * self._envs + env
            self._frames[slot], self._age[slot] = next_obs[env, -1], age
            self._openings.pop(slot, None)
            if age == 0:
                self._openings[slot] = obs[env].copy()
            self.next_age[env] = 0 if ended[env] else min(age + 1, self._depth)

    def close_episodes(self, envs: list[int]) -> None:
        self.next_age[envs] = 0

    def read(self, slots: Array, *, after: bool) -> Array:
        """The observation before, or `after`, each slot's step."""
        flat, size = slots.ravel(), len(self._frames)
        back = np.arange(self._depth, 0, -1) - after
        stacks = self._frames.take((flat[:, None] - back * self._envs) % size, 0)
        ages = self._age[flat]
        for row in np.flatnonzero(ages + after < self._depth).tolist():
            steps = int(ages[row]) + after
            opening = self._openings[int(flat[row] - ages[row] * self._envs) % size]
            stacks[row, : self._depth - steps] = opening[steps:]
        return stacks.reshape(*slots.shape, *self._shape)

    def export(self, slots: Array) -> dict[str, Array]:
        openings = [self._openings[slot] for slot in slots[self._age[slots] == 0].tolist()]
        stacked = self._as_stacks(np.array(openings, self._frames.dtype))
        return {"frames": self._frames[slots], "age": self._age[slots], "openings": stacked}

    def restore(self, slots: Array, saved: Mapping[str, Array]) -> None:
        for slot in slots[self._age[slots] == 0].tolist():
            del self._openings[slot]
        self._frames[slots], self._age[slots] = saved["frames"], saved["age"]
        opened = slots[saved["age"] == 0].tolist()
        self._openings.update(zip(opened, map(np.copy, saved["openings"]), strict=True))

    def _as_stacks(self, observations: Array) -> Array:
        return observations.reshape(-1, self._depth, *self._frames.shape[1:])
