"""The whole assessment, through the fitted networks."""

import functools

import attrs
import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces

from rlplug import UsageError
from rlplug.data.ope.decisions import Decisions
from rlplug.data.ope.models import cross_fit
from rlplug.envs import Spec
from rlplug.runs.process import seeded, torch_threads
from tests.data.ope.problems import Ladder, always, dataset, endings, report, scored
from tests.support.toys import logged

LINE = spaces.Box(-np.inf, np.inf, (1,))


def values(found):
    return {name: estimate.score.value for name, estimate in found.estimates.items()}


def quick(logs, policy, **options):
    return report(logs, policy, effort=0.2, **options)


def test_fitted_q_follows_the_action_that_the_policy_takes_in_the_next_state():
    state, action = np.tile([0, 1], 200), np.random.default_rng(0).integers(2, size=400)
    reward = np.array([[1, -3], [7, 2]])[state, action]
    spec, ended = Spec(LINE, spaces.Discrete(2)), endings([2] * 200)
    logs = dataset(spec, ended, {"obs": state[:, None]}, action, reward, np.full(400, 0.5))
    found = quick(logs, scored(lambda seen: seen.obs[:, 0].long()), gamma=0.5).reward
    expected = dict.fromkeys(["dm", "dr"], 1.5) | dict.fromkeys(["fqe", "sdr", "wdr", "magic"], 2)
    assert values(found) == pytest.approx(expected | {"ips": 1.5}, abs=0.2)
    assert values(found)["fqe"] == pytest.approx(2, abs=0.02)
    table = [(a.greedy_share, a.q_mean, a.q_std) for a in found.actions]
    assert np.array(table) == pytest.approx(np.array([(0.5, 4.5, 2.5), (0.5, 0, 2)]), abs=0.05)
    # Only a first row whose second action was not the policy's is off, by 0.5 * (7 - 2).
    assert found.q_mse == pytest.approx(2.5**2 * (action[1::2] == 0).mean() / 2, abs=0.05)


def test_fitted_q_spans_a_long_horizon_that_no_logged_episode_follows():
    ladder = Ladder(length=300, rungs=5)
    found = quick(ladder.logs(0.5, 100), scored(always(1)))
    assert found.reward.logged_return.value < 0.75 * ladder.value(1)
    assert values(found.reward)["fqe"] == pytest.approx(ladder.value(1), rel=0.03)
    assert (found.episodes.effective, found.reward.verdict.outcome) == (0, "inconclusive")


@pytest.mark.parametrize("unit", [1e-6, -1e6])
def test_episodes_of_unequal_length_are_valued_in_any_unit(unit):
    ladder = Ladder(length=5, fall=0.3)
    logs = ladder.logs(0.6, 2000)
    logs = attrs.evolve(logs, columns={**logs.columns, "reward": logs.columns["reward"] * unit})
    found = quick(logs, scored(always(1)), gamma=0.9).reward
    for name in ("fqe", "sdr", "wdr", "magic"):
        assert values(found)[name] == pytest.approx(unit * ladder.value(1, 0.9), rel=0.05)
    assert found.verdict.outcome == ("better" if unit > 0 else "worse")


def test_no_row_is_predicted_by_a_model_that_saw_its_reward():
    rng = np.random.default_rng(0)
    spec, reward = Spec(spaces.Box(-9, 9, (20,)), spaces.Discrete(2)), rng.normal(size=200)
    logs = dataset(spec, endings([1] * 200), {"obs": rng.normal(size=(200, 20))}, [0] * 200, reward)
    with seeded(0), torch_threads(1):
        fitted = cross_fit(Decisions.of(logs, scored(always(0))), reward, 1.0)
    assert abs(np.corrcoef(fitted.predictions.reward, reward)[0, 1]) < 0.3


def test_candidates_are_valued_by_their_features_and_padding_is_never_chosen():
    rng, rows = np.random.default_rng(0), 2000
    worth, count = rng.normal(size=(rows, 4)), rng.integers(2, 5, rows)
    mask, action = np.arange(4) < count[:, None], rng.integers(count)
    seen = {"obs": np.zeros((rows, 1)), "mask": mask, "candidates": worth[..., None]}
    spec = Spec(LINE, spaces.Discrete(4), masked=True, action_features=1)
    logs = dataset(spec, endings([1] * rows), seen, action, worth[range(rows), action], 1 / count)

    def best(seen):
        return seen.candidates[..., 0].masked_fill(~seen.mask, -torch.inf).argmax(1)

    true = (worth.max(1, where=mask, initial=-9) + worth.mean(1, where=mask)).mean() / 2
    found = values(quick(logs, scored(best, epsilon=0.5)).reward)
    assert (found["dm"], found["dr"]) == pytest.approx((true, true), abs=0.02)


def test_an_action_of_several_parts_is_weighted_as_a_whole():
    rows, space = 3000, spaces.MultiDiscrete([2, 3], start=[5, 0])
    picks = np.random.default_rng(0).integers([2, 3], size=(rows, 2))
    seen, reward = {"obs": np.zeros((rows, 1))}, picks.prod(1)  # no sum of parts can fit it
    logs = dataset(
        Spec(LINE, space), endings([1] * rows), seen, picks + space.start, reward, [1 / 6] * rows
    )
    policy = scored(lambda seen: torch.tensor([1, 2]).expand(len(seen.obs), 2), epsilon=0.4)
    found = quick(logs, policy).reward
    assert values(found)["dr"] == pytest.approx(0.6 * 2 + 0.4 * 0.5, abs=0.03)
    assert [a.name for a in found.actions if a.greedy_share] == ["[0]=6", "[1]=2"]


def test_the_softmax_spans_the_legal_actions_alone():
    greedy = always(1)
    greedy.preferences = lambda seen: torch.tensor([[1.0, 3, 9]]).log() * 2
    seen = {"obs": [[0]], "mask": [[True, True, False]]}
    logs = dataset(Spec(LINE, spaces.Discrete(3), masked=True), endings([1]), seen, [0], [0], [0.5])
    decisions = Decisions.of(logs, scored(greedy, temperature=2))
    assert decisions.policy[0] == pytest.approx([0.25, 0.75, 0])
    assert decisions.ratio == pytest.approx([0.5])


def test_a_temperature_needs_preferences():
    with pytest.raises(UsageError, match="no `preferences`"):
        scored(always(0), temperature=1)


def test_without_propensities_only_the_direct_methods_run_and_say_so():
    ladder = Ladder()
    logs = ladder.logs(0.5, 1000)
    logs.columns["propensity"][:] = np.nan
    found = quick(logs, scored(always(1))).reward
    true = {"dm": ladder.reward_per_row(1, 0.5), "fqe": ladder.value(1)}
    assert values(found) == pytest.approx(true, rel=0.05)
    assert found.verdict.outcome == "inconclusive"
    assert "no propensities" in found.verdict.reasons[0]


def test_a_metric_is_scored_in_the_place_of_the_reward():
    logs, policy = Ladder().logs(0.6, 1000), scored(always(1))
    found = quick(logs, policy, metrics=["effort"])
    assert values(found.metrics["effort"])["wdr"] == pytest.approx(4, abs=0.02)
    assert found.metrics["effort"].verdict.outcome == "higher"
    assert found.reward == quick(logs, policy).reward


def test_fitted_q_stays_a_possible_return_for_a_policy_that_the_logs_seldom_follow():
    rng = np.random.default_rng(0)

    def balance(obs):
        return (obs[..., 2] + obs[..., 3] > 0) * 1

    env = functools.partial(gymnasium.make, "CartPole-v1", max_episode_steps=200)
    logs = logged(env, lambda obs: balance(obs) ^ (rng.random() < 0.05), episodes=16)
    usual = logs.columns["action"] == balance(logs.columns["obs"])
    propensity = np.where(usual, 0.95, 0.05).astype(np.float32)
    logs = attrs.evolve(logs, columns={**logs.columns, "propensity": propensity})
    found = report(logs, scored(lambda seen: 1 - balance(seen.obs)), gamma=0.99).reward
    assert 1 <= values(found)["fqe"] <= 100
    assert all(1 <= action.q_mean <= 100 and action.q_std < 50 for action in found.actions)
