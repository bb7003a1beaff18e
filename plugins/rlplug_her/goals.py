"""Where an environment keeps its goal, and what a step would have paid under another."""

import abc
from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np

from rlplug import UsageError, kit
from rlplug.envs import FIRST_SELECTION_SEED, Array

Rows = dict[str, Array]

_BOTH = ("obs", "next_obs")
_PROBE_ROWS = 97  # so many that no axis of a goal passes for the rows


class Steps(Rows):
    """The stored columns of some slots, each fetched when it is first asked for."""

    def __init__(self, replay: kit.Replay, slots: Array) -> None:
        self._replay, self._slots = replay, slots

    def __missing__(self, name: str) -> Array:
        return self.setdefault(name, self._replay.column(name, self._slots))


class Goals(abc.ABC):
    ends_at_goal = False  # whether reaching the goal ends an episode

    @abc.abstractmethod
    def achieved(self, steps: Rows) -> Array:
        """The goal that each step arrived at."""

    @abc.abstractmethod
    def outcome(self, steps: Rows, goal: Array) -> tuple[Array, Array]:
        """Each step's reward and termination, had this been its goal."""

    @abc.abstractmethod
    def show(self, rows: Rows, at: Array, goal: Array) -> None:
        """Write the goal into both observations of the rows `at`."""

    def notice(self, steps: Rows) -> None:  # noqa: B027
        """Learn what can only be seen from real steps."""


class GoalDict(Goals):
    """`observation`, `achieved_goal` and `desired_goal`, with a batched `compute_reward`."""

    def __init__(self, env: gymnasium.Env[Any, Any]) -> None:
        goal = np.stack([env.reset(seed=FIRST_SELECTION_SEED)[0]["desired_goal"]] * _PROBE_ROWS)
        try:
            self._reward: Callable[..., Any] = env.get_wrapper_attr("compute_reward")
            batched = np.shape(self._reward(goal, goal, {})) == (len(goal),)
            self._terminated = _terminated_of(env, goal)
        except Exception as error:
            raise UsageError(
                "her calls the environment's compute_reward(achieved, desired, info) on batches "
                f"of goals, with an empty info. That failed: {error!r}"
            ) from error
        if not batched:
            raise UsageError("her needs compute_reward to give one reward for each row of goals.")
        self.ends_at_goal = bool(self._terminated and self._terminated(goal, goal).any())

    def achieved(self, steps: Rows) -> Array:
        return steps["next_obs/achieved_goal"]

    def outcome(self, steps: Rows, goal: Array) -> tuple[Array, Array]:
        achieved, terminated = self.achieved(steps), steps["terminated"]
        if self.ends_at_goal:  # an end for any other cause, such as a fall, stays
            other = terminated & ~self._reached(achieved, steps["obs/desired_goal"])
            terminated = other | self._reached(achieved, goal)
        return np.asarray(self._reward(achieved, goal, {})), terminated

    def show(self, rows: Rows, at: Array, goal: Array) -> None:
        rows["obs/desired_goal"][at] = rows["next_obs/desired_goal"][at] = goal

    def notice(self, steps: Rows) -> None:
        """Without `compute_terminated`, a termination at the goal shows that goals end episodes."""
        if not (self._terminated or self.ends_at_goal) and (ended := steps["terminated"]).any():
            reached = self._reached(self.achieved(steps)[ended], steps["obs/desired_goal"][ended])
            self.ends_at_goal = bool(reached.any())

    def _reached(self, achieved: Array, goal: Array) -> Array:
        if self._terminated:
            return self._terminated(achieved, goal)
        return np.asarray(self._reward(achieved, goal, {}) >= self._reward(goal, goal, {}))


def _terminated_of(env: gymnasium.Env[Any, Any], goal: Array) -> Callable[..., Array] | None:
    """`compute_terminated` for batches. Many environments answer a batch with a single flag."""
    if not env.has_wrapper_attr("compute_terminated"):
        return None
    ends = env.get_wrapper_attr("compute_terminated")
    if np.shape(ends(goal, goal, {})) == (len(goal),):
        return lambda achieved, goal: np.asarray(ends(achieved, goal, {}), bool)
    return lambda *both: np.array([ends(*row, {}) for row in zip(*both, strict=True)], bool)


class Reacher(Goals):
    """It observes the target, and the fingertip less the target. It pays minus their distance."""

    TARGET, OFFSET = slice(4, 6), slice(8, 10)

    def __init__(self, env: gymnasium.Env[Any, Any]) -> None:
        self._weight = getattr(env.unwrapped, "_reward_dist_weight", 1.0)

    def achieved(self, steps: Rows) -> Array:
        fingertip: Array = steps["next_obs"][:, self.TARGET] + steps["next_obs"][:, self.OFFSET]
        return fingertip

    def outcome(self, steps: Rows, goal: Array) -> tuple[Array, Array]:
        nearer = _length(steps["next_obs"][:, self.OFFSET]) - _length(self.achieved(steps) - goal)
        return steps["reward"] + self._weight * nearer, steps["terminated"]

    def show(self, rows: Rows, at: Array, goal: Array) -> None:
        for obs in (rows[name] for name in _BOTH):
            obs[at, self.OFFSET] += obs[at, self.TARGET] - goal
            obs[at, self.TARGET] = goal


class LunarLander(Goals):
    """The goal is the pad's place along the ground, from which the lander observes its own.

    So the policy needs no further input. A step pays 100 for each unit that it comes nearer.
    """

    def achieved(self, steps: Rows) -> Array:
        return steps["next_obs"][:, 0]

    def outcome(self, steps: Rows, goal: Array) -> tuple[Array, Array]:
        def approach(pad: Array | float) -> Array:
            before, after = (np.hypot(steps[n][:, 0] - pad, steps[n][:, 1]) for n in _BOTH)
            return np.asarray(100 * (before - after))

        terminated = steps["terminated"]  # the last step pays 100 or -100, wherever it is
        return steps["reward"] + ~terminated * (approach(goal) - approach(0.0)), terminated

    def show(self, rows: Rows, at: Array, goal: Array) -> None:
        for name in _BOTH:
            rows[name][at, 0] -= goal


_ADAPTERS: dict[str, Callable[[gymnasium.Env[Any, Any]], Goals]] = {
    "gymnasium.envs.mujoco.reacher_v5.ReacherEnv": Reacher,
    "gymnasium.envs.box2d.lunar_lander.LunarLander": lambda _: LunarLander(),
}


def goals_of(run: kit.Run) -> Goals:
    if run.make_env is None:
        raise UsageError("her needs --env, which works out the rewards for new goals.")
    with run.make_env() as env:
        if run.spec.has_goals:
            return GoalDict(env)
        kind = type(env.unwrapped)
        adapter = _ADAPTERS.get(f"{kind.__module__}.{kind.__name__}")
        if adapter and env.observation_space == env.unwrapped.observation_space:
            return adapter(env)
    raise UsageError(
        "her needs a Dict of observation, achieved_goal and desired_goal, or else Reacher-v5 or "
        f"LunarLander as they are. This environment has {run.spec}."
    )


def _length(vectors: Array) -> Array:
    return np.asarray(np.linalg.norm(vectors, axis=1))
