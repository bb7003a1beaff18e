"""Restore environments that cannot save themselves, by playing their episodes again.

Pickling is no way to do this: a pickled MuJoCo environment loses its state silently.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from rlplug.envs.simulator import Simulator
from rlplug.envs.spaces import Array

LONGEST_EPISODE = 1_000_000  # keeps memory flat when episodes never end


class Replaying(Simulator):
    """Wraps a batch and remembers each episode's seed and actions."""

    def __init__(self, inner: Simulator) -> None:
        vars(self).update(vars(inner))  # the very same arrays
        self._inner = inner
        self._seeds = np.zeros(self.count, np.int64)
        self._starts = np.zeros(self.count, np.int64)  # the row of `_log` where each episode began
        self._log: Array = np.stack([self.spec.blank_played(self.count)] * 64)
        self._end = 0

    def reset(self, index: int, seed: int) -> None:
        self._seeds[index], self._starts[index] = seed, self._end
        self._inner.reset(index, seed)

    def step(self, actions: Array) -> None:
        if self._end == len(self._log):
            self._make_room()
        self._log[self._end] = actions
        self._end += 1
        self._inner.step(actions)

    def state_dict(self) -> dict[str, Any]:
        first = self._first_needed()
        return {
            "seen": self.seen,
            "seeds": self._seeds,
            "starts": self._starts - first,
            "actions": self._log[first : self._end],
        }

    def restore(self, state: Mapping[str, Any]) -> list[int]:
        actions, starts = state["actions"], state["starts"]
        self._end = 0
        lost = starts < 0
        for index, seed in enumerate(state["seeds"].tolist()):
            self.reset(index, seed)
        for row, played in enumerate(actions):
            self.idle[:] = lost | (starts > row)
            self.step(played)
            lost |= ~self.idle & (self.terminated | self.truncated)
        self.idle[:] = False
        self._starts[:] = starts
        for name, array in self.seen.items():
            lost |= (array != state["seen"][name]).reshape(self.count, -1).any(1)
        return np.flatnonzero(lost).tolist()

    def close(self) -> None:
        self._inner.close()

    def _first_needed(self) -> int:
        kept = self._starts[(self._starts >= 0) & (self._end - self._starts < LONGEST_EPISODE)]
        return int(kept.min(initial=self._end))

    def _make_room(self) -> None:
        first = self._first_needed()
        needed = self._log[first : self._end]
        self._log = np.zeros((2 * len(needed) + 64, *needed.shape[1:]), needed.dtype)
        self._log[: len(needed)] = needed
        self._starts -= first
        self._end -= first
