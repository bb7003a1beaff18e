"""Relabel rows as they are read. What is stored never changes."""

from collections.abc import Generator, Mapping
from typing import Any

import numpy as np

from rlplug import ReplaySettings, UsageError, hookimpl, kit
from rlplug.envs import Array
from rlplug_her import Settings
from rlplug_her.goals import Goals, Steps, goals_of


@hookimpl(tryfirst=True)
def build_networks(settings: object) -> None:
    if not isinstance(settings, ReplaySettings):
        raise UsageError("her needs an off-policy algorithm, such as sac, ddpg or dqn.")
    if settings.reservoir:
        raise UsageError("her needs whole episodes, which a reservoir does not keep.")


@hookimpl(wrapper=True)
def make_replay(run: kit.Run) -> Generator[None, kit.Replay, kit.Replay]:
    return Hindsight((yield), goals_of(run), run.settings_of(Settings))


class Hindsight(kit.ReplayWrapper):
    """An episode that is still running offers the goals that it has achieved so far."""

    def __init__(self, inner: kit.Replay, goals: Goals, settings: Settings) -> None:
        super().__init__(inner)
        self._goals, self._settings = goals, settings

    def pick(self, size: int, rng: np.random.Generator) -> tuple[Array, Array]:
        slots, weights = self.inner.pick(size, rng)
        self._goals.notice(Steps(self.inner, slots))
        return slots, weights

    def read(self, slots: Array, rng: np.random.Generator) -> dict[str, Array]:
        replay, settings = self.inner, self._settings
        rows = replay.read(slots, rng)
        chosen = rng.random(len(slots)) * (settings.replay_k + 1) >= 1
        if "is_demo" in rows:  # their actions are examples only for the goal that they had
            chosen &= ~rows["is_demo"]
        if settings.success_score is not None:
            chosen &= self._returns(slots) <= settings.success_score
        if not len(at := chosen.nonzero()[0]):
            return rows
        steps = replay.reach(slots[at])
        if settings.strategy == "future":
            steps = (rng.random(len(at)) * (steps + 1)).astype(np.int64)
        goal = self._goals.achieved(Steps(replay, replay.shift(slots[at], steps)))
        window = rows["window"][at]
        taken = Steps(replay, window.ravel())
        reward, terminated = self._goals.outcome(taken, goal.repeat(window.shape[1], 0))
        # As a difference, so that a bonus from another wrapper stays.
        rows["reward"][at] += (reward - taken["reward"]).reshape(window.shape)
        rows["terminated"][at] = terminated.reshape(window.shape)
        self._goals.show(rows, at, goal)
        return rows

    def state_dict(self) -> dict[str, Any]:
        return {"inner": self.inner.state_dict(), "ends_at_goal": self._goals.ends_at_goal}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.inner.load_state_dict(state["inner"])
        self._goals.ends_at_goal = state["ends_at_goal"]

    def _returns(self, slots: Array) -> Array:
        """Of each slot's episode, as far as it is kept."""
        replay = self.inner
        firsts, episode = np.unique(
            replay.shift(slots, -replay.reach(slots, -1)), return_inverse=True
        )
        window, present = replay.window(firsts, int(replay.reach(firsts).max()) + 1)
        return np.asarray((replay.column("reward", window) * present).sum(1)[episode])
