import functools
import importlib.util

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces

import rlplug
import rlplug_her
from rlplug_her.goals import LunarLander, Reacher
from tests.support.toys import OFF_POLICY, assert_close, box, build, logged
from tests.support.training import assert_same_run, stop_at_step, train

HER = rlplug_her.card


class Climb(gymnasium.Env):
    """Achieves `base`, `base` + 1, ... and pays achieved minus desired, at most 0."""

    def __init__(self, algo="dqn", length=3, desired=50, bases=None, stops=False):
        point = box(1, low=-np.inf, high=np.inf)
        self.observation_space = spaces.Dict(
            observation=point, achieved_goal=point, desired_goal=point
        )
        self.action_space = box(1) if algo in ("td3", "sac") else spaces.Discrete(2)
        self.base, self.length, self.desired, self.stops = (
            next(bases) if bases else 0,
            length,
            desired,
            stops,
        )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self.observe(), {}

    def step(self, action):
        self.steps += 1
        obs = self.observe()
        reward = self.compute_reward(obs["achieved_goal"], obs["desired_goal"], {})
        info = {"is_success": reward == 0}
        return obs, reward, self.stops and reward == 0, self.steps == self.length, info

    def observe(self):
        here = np.float32([self.base + self.steps])
        return {
            "observation": here,
            "achieved_goal": here,
            "desired_goal": np.float32([self.desired]),
        }

    def compute_reward(self, achieved, desired, info):
        return np.minimum(achieved - desired, 0)[..., 0]


class Stopping(Climb):
    def compute_terminated(self, achieved, desired, info):
        return (achieved >= desired)[..., 0]


class StoppingUnbatched(Climb):
    def compute_terminated(self, achieved, desired, info):
        return bool((achieved >= desired).all())


def hindsight(algo="dqn", env=Climb, steps=30, her=(), demos=None, **settings):
    """The distinct rows of the last batch: achieved before, goal, reward and discount."""
    settings = {"batch_size": 600, "warmup_steps": steps - 1, "Addon": dict(her), **settings}
    spy = build(algo, env, HER, demos=demos, **settings).advance(steps)
    batch = spy.batches[-1]
    assert torch.equal(batch.obs["desired_goal"], batch.next_obs["desired_goal"])
    columns = (
        batch.obs["achieved_goal"][:, 0],
        batch.obs["desired_goal"][:, 0],
        batch.reward,
        batch.discount,
    )
    return set(map(tuple, torch.stack(columns, 1).double().round(decimals=4).tolist())), spy


def goals(rows):
    return {(before, goal) for before, goal, *_ in rows if goal != 50}


@pytest.mark.parametrize("algo", OFF_POLICY)
@pytest.mark.parametrize("strategy", ["future", "final"])
def test_goals_come_from_later_in_the_same_episode_of_the_same_environment(algo, strategy):
    bases = iter([0, 0, 100, 0, 0, 0])  # the first is made only to be looked at
    env = functools.partial(Climb, algo, bases=bases)
    rows, _ = hindsight(algo, env, 60, {"strategy": strategy}, num_envs=2, buffer_size=14)
    later = [(0, 3), (1, 3), (2, 3)] + [(0, 1), (0, 2), (1, 2)] * (strategy == "future")
    assert goals(rows) == {(base + a, base + b) for base in (0, 100) for a, b in later}


def test_an_episode_of_one_step_offers_its_own_outcome():
    assert goals(hindsight(env=functools.partial(Climb, length=1))[0]) == {(0, 1)}


def test_learning_can_start_before_any_episode_has_ended():
    rows, _ = hindsight(env=functools.partial(Climb, length=50), steps=3)
    assert goals(rows) == {(a, b) for a in range(3) for b in range(a + 1, 4)}


def test_k_of_k_plus_one_rows_are_relabelled():
    _, spy = hindsight(her={"replay_k": 3}, batch_size=4000)
    assert (spy.batches[-1].obs["desired_goal"] != 50).float().mean() == pytest.approx(
        0.75, abs=0.03
    )


@pytest.mark.parametrize("kind", [Stopping, StoppingUnbatched, Climb])
def test_reward_and_termination_are_those_of_the_new_goal_and_nothing_stored_changes(kind):
    rows, spy = hindsight(env=functools.partial(kind, length=9, desired=2, stops=True))
    assert rows == {(0, 1, 0, 0), (0, 2, -1, 0.9), (1, 2, 0, 0)}
    stored = functools.partial(spy.loop.replay.column, slots=np.arange(30))
    assert stored("reward").tolist() == [-1, 0] * 15
    assert stored("terminated").tolist() == [False, True] * 15
    assert (stored("obs/desired_goal") == 2).all()


def test_a_goal_does_not_end_an_episode_that_the_environment_would_go_on_with():
    assert {discount for *_, discount in hindsight()[0]} == {0.9}


def test_every_step_of_a_window_is_relabelled():
    rows, _ = hindsight(env=functools.partial(Stopping, stops=True), n_step=3)
    assert {row for row in rows if row[0] == 0 and row[1] != 50} == {
        (0, 1, 0, 0),
        (0, 2, -1, 0),
        (0, 3, -2.9, 0),
    }


def test_demonstrations_and_episodes_above_the_success_score_keep_their_goals():
    demos = logged(functools.partial(Climb, bases=iter([7])))
    assert {before for before, _ in goals(hindsight(demos=demos)[0])} == {0, 1, 2}
    assert goals(hindsight(her={"success_score": -144})[0])  # the return is -49 - 48 - 47
    assert not goals(hindsight(her={"success_score": -145})[0])


def test_a_reward_function_that_is_not_batched_is_refused():
    class Single(Climb):
        def compute_reward(self, achieved, desired, info):
            return -float(np.linalg.norm(achieved - desired))

    with pytest.raises(rlplug.UsageError, match="one reward for each row"):
        hindsight(env=Single)


def test_the_success_rate_is_reported_and_a_run_resumes_exactly(tmp_path):
    env = functools.partial(Climb, desired=2, stops=True)
    whole = train("dqn", env, tmp_path / "whole", addons=["her"])
    assert (whole.metrics[-1]["eval_success"], whole.summary["evaluation"]["success"]) == (1, 1)
    assert rlplug.evaluate(whole, env=Climb, episodes=3).success == 0
    cut = train("dqn", env, tmp_path / "cut", addons=["her"], callback=stop_at_step(24))
    assert_same_run(rlplug.resume(cut, env=env), whole)


def relabelled(adapter, steps, goal):
    rows = {name: column.copy() for name, column in steps.items()}
    reward, _ = adapter.outcome(steps, goal)
    adapter.show(rows, np.arange(len(goal)), goal)
    return rows | {"reward": reward}


@pytest.mark.skipif(not importlib.util.find_spec("mujoco"), reason="needs the mujoco extra")
def test_a_relabelled_reacher_episode_is_the_one_that_its_new_target_would_have_given():
    class Moved(gymnasium.Wrapper):
        def reset(self, **asked):
            self.env.reset(**asked)
            body = self.unwrapped
            body.set_state(np.append(body.data.qpos[:2], [0.1, -0.05]), body.data.qvel)
            return body._get_obs(), {}

    make = functools.partial(gymnasium.make, "Reacher-v5")
    real, moved = logged(make).columns, logged(lambda: Moved(make())).columns
    rows = relabelled(Reacher(make()), real, np.float32([[0.1, -0.05]] * 50))
    for name in ("obs", "next_obs", "reward"):
        assert_close(rows[name], moved[name])


def test_reacher_achieves_its_fingertip():
    obs = np.float32([[1, 1, 7, 7, 0.1, 0.2, 0, 0, 0.3, 0.4]])
    steps = {"obs": obs, "next_obs": obs, "reward": np.float32([-0.75]), "terminated": [False]}
    adapter = Reacher(gymnasium.Env())
    assert_close(adapter.achieved(steps), [[0.4, 0.6]])
    rows = relabelled(adapter, steps, adapter.achieved(steps))
    assert_close(rows["next_obs"], [[1, 1, 7, 7, 0.4, 0.6, 0, 0, 0, 0]])
    assert_close(rows["reward"], [-0.25])  # what the action cost


def test_the_lander_is_paid_for_nearing_the_place_where_it_came_down():
    steps = {"obs": np.float32([[0, 0.4], [0.3, 0]]), "next_obs": np.float32([[0.3, 0]] * 2)}
    steps |= {"reward": np.float32([10 - 1, 100]), "terminated": np.array([False, True])}
    rows = relabelled(LunarLander(), steps, LunarLander().achieved(steps))
    assert_close(rows["obs"], [[-0.3, 0.4], [0, 0]])
    assert_close(rows["reward"], [50 - 1, 100])
