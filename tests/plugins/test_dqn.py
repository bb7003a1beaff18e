import math

import numpy as np
import pytest
import torch
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

import rlplug
from rlplug import kit
from rlplug_dqn import Settings
from rlplug_dqn.values import Categorical
from tests.support.toys import (
    FROZEN,
    VALUE_BASED,
    Swap,
    assert_close,
    assign,
    batch_of,
    build,
    counter,
    quick,
    seen,
    table,
)

ONLINE, TARGET = [[1, 2, 3], [9, 1, 4]], [[0, 0, 0], [2, 7, 5]]


def tabular(online=ONLINE, target=TARGET, algo="dqn", **settings):
    env = counter(algo, action_space=spaces.Discrete(len(online[0])), length=1)
    spy = build(algo, env, Swap(q=table(online)), optimizer="sgd", lr=0.1, **settings)
    assign(spy.agent.target, target)
    return spy


@pytest.mark.parametrize(
    ("settings", "given", "ahead"),
    [
        ({"double": False}, {}, 7),
        ({"double": False}, {"next_mask": [[True, False, True]]}, 5),
        ({"double": True}, {}, 2),
        ({"double": True}, {"next_mask": [[False, True, True]]}, 5),
        ({"sarsa": True}, {"extra": {"next_action": [2], "has_next_action": [True]}}, 5),
        (
            {"sarsa": True, "epsilon_start": 0.0},
            {"extra": {"next_action": [2], "has_next_action": [False]}},
            2,
        ),
    ],
)
def test_the_played_action_steps_towards_the_reward_and_the_next_value(settings, given, ahead):
    spy = tabular(**settings)
    update, losses = spy.learn(batch_of([1], reward=3, discount=0.5, **given))
    error = 3 + 0.5 * ahead - 2
    assert_close(update.priority, [error])
    assert losses["critic_loss"] == pytest.approx(error**2)
    assert_close(spy.agent.policy.network.weight, [[1, 2 + 0.1 * 2 * error, 3], [9, 1, 4]])


@pytest.mark.parametrize(
    ("loss", "expected"), [("mse", [0.25, 9, 0, 4]), ("huber", [0.125, 2.5, 0, 1.5])]
)
def test_each_row_has_its_own_loss(loss, expected):
    batch = batch_of([0, 1, 2, 0], reward=[1.5, -1, 2, 1], discount=[0, 0, 0.5, 1])
    assert_close(tabular(loss=loss, double=True).agent.critic_loss(batch), expected)


@pytest.mark.parametrize("algo", ["c51", "qrdqn", "rainbow"])
@pytest.mark.parametrize("double", [False, True])
def test_a_masked_next_action_never_enters_a_distributional_target(algo, double):
    outputs = [[[0, 0], [0, 0]], [[1, 9], [1, -2]]]
    agent = tabular(outputs, outputs, algo, atoms=2, double=double).agent
    assert_close(agent.ahead(batch_of([0])), [[1, 9]])
    assert_close(agent.ahead(batch_of([0], next_mask=[[False, True]])), [[1, -2]])


@pytest.mark.parametrize("n_step", [1, 2])
def test_sarsa_is_given_the_action_that_was_really_played(n_step):
    env = counter("dqn", action_space=spaces.Discrete(9), length=4)
    spy = build("dqn", env, sarsa=True, n_step=n_step, warmup_steps=10, batch_size=64).advance(11)
    later, known = spy.column("index") + n_step, spy.column("has_next_action")
    assert torch.equal(known, (spy.column("obs")[:, 0] + n_step < 4) & (later < 11))
    played = torch.tensor(spy.envs[0].played)
    assert torch.equal(spy.column("next_action")[known], played[later[known]])


@pytest.mark.parametrize("algo", VALUE_BASED)
def test_a_boost_goes_to_each_step_that_played_its_action(algo):
    env = counter(algo, action_space=spaces.Discrete(2, start=-1), length=100)
    settings = {"reward_boost": {"-1": 10}, "n_step": 2, "gamma": 0.5, "batch_size": 32}
    spy = build(algo, env, **settings).advance(9)
    rewards = torch.tensor([*(1 + 10 * (action == -1) for action in spy.envs[0].played), 0])
    index = spy.column("index")
    assert_close(spy.column("reward"), rewards[index] + 0.5 * rewards[index + 1])
    assert set(spy.run.collector.envs.reward) == {1}


def test_a_boost_for_an_unknown_action_is_refused():
    with pytest.raises(rlplug.UsageError, match="Unknown action in reward_boost '2'"):
        build("dqn", reward_boost={"2": 1})


SOFTMAX = {"exploration": "softmax", "temperature": 1 / math.log(2)}


@pytest.mark.parametrize(
    ("settings", "mask", "expected"),
    [
        ({"epsilon_start": 0.3}, None, [0.1, 0.1, 0.8]),
        ({"epsilon_start": 0.3}, [True, True, False], [0.15, 0.85, 0]),
        ({"epsilon_start": 0.0}, None, [0, 0, 1]),
        (SOFTMAX, None, [1 / 7, 2 / 7, 4 / 7]),
        (SOFTMAX, [True, False, True], [0.2, 0, 0.8]),
    ],
)
def test_actions_are_drawn_with_the_propensities_that_are_reported(settings, mask, expected):
    given = {"mask": [mask] * 4000} if mask else {}
    action, log_prob = tabular(**{"exploration": "epsilon"} | settings).act([0] * 4000, **given)
    assert_close(action.bincount(minlength=3) / 4000, expected, 0.02)
    assert_close(log_prob.exp(), torch.tensor(expected)[action])


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"epsilon_fraction": 0.5}, [1, 0.7, 0.4, 0.1, 0.1]),
        ({"epsilon_decay": 0.5}, [1, 0.5, 0.25, 0.125, 0.1]),
    ],
)
def test_epsilon_falls_with_steps_or_episodes(settings, expected):
    spy = tabular(epsilon_start=1.0, epsilon_final=0.1, steps=6, **settings)
    assert [spy.advance(1).agent.epsilon.item() for _ in expected] == pytest.approx(expected)


def test_epsilon_drops_once_the_task_is_solved():
    spy = tabular(epsilon_start=1.0, epsilon_final=0.25, epsilon_solved=5.0)
    spy.run.clock.best_score = 5
    assert spy.advance(1).agent.epsilon == 0.25


def test_dueling_adds_centred_advantages_to_the_value():
    network = build("dqn", dueling=True, noisy=False).agent.policy.network
    for head, outputs in ((network.value, [10.0]), (network.advantage, [1.0, 5])):
        head[-1].weight.data.zero_()
        head[-1].bias.data.copy_(torch.tensor(outputs))
        assert head[-1].in_features == 4
    assert_close(network(seen([0, 3]).obs), [[8, 12], [8, 12]])


@pytest.mark.parametrize("algo", VALUE_BASED)
def test_all_options_compose(algo):
    names = ("dueling", "noisy", "batch_norm", "layer_norm", "prioritized", "sarsa")
    spy = build(algo, dropout=0.1, n_step=2, accumulate=2, **dict.fromkeys(names, True))
    before, network = spy.weights(), spy.agent.policy.network
    assert 0 < (spy.advance(10).weights() - before).abs().max() < 1
    for part in (network.trunk, network.value, network.advantage):
        assert {kit.NoisyLinear, torch.nn.Dropout, torch.nn.BatchNorm1d} <= {*map(type, part)}


def test_action_shares_are_reported_on_request():
    metrics = tabular(report_actions=True).learn(batch_of([0, 2, 2, 2]))[0].metrics
    assert [metrics[f"action_{action}"].sum() for action in range(3)] == [1, 0, 3]


def test_a_value_on_an_atom_keeps_its_mass():
    values = Categorical(Settings(v_min=-1, v_max=1, atoms=3))
    projected = values.project(torch.full((2, 3), 1 / 3), torch.tensor([0.0, 5]), torch.zeros(2))
    assert_close(projected, [[0, 1, 0], [0, 0, 1]])


@quick
@given(st.integers(2, 60), st.floats(-30, 30, width=32), st.floats(0, 1, width=32))
def test_projection_keeps_the_mass_and_the_clipped_mean(atoms, reward, discount):
    values = Categorical(Settings(v_min=-10, v_max=20, atoms=atoms))
    probs = torch.tensor(np.random.default_rng(atoms).dirichlet(np.ones(atoms), 1)).float()
    projected = values.project(probs, torch.tensor([reward]), torch.tensor([discount]))
    moved = (reward + discount * values.atoms).clamp(-10, 20)
    assert projected.min() >= 0
    assert_close(projected.sum(), 1)
    assert_close(projected @ values.atoms, probs @ moved, 1e-4)


@pytest.mark.parametrize("algo", ["c51", "rainbow"])
def test_the_categorical_loss_is_cross_entropy_with_the_projected_target(algo):
    now = torch.tensor([0.2, 0.3, 0.5])
    logits = torch.tensor([[now.tolist()] * 2, [[0.5, 0.25, 0.25], [0.25, 0.25, 0.5]]]).log()
    spy = tabular(logits, logits, algo, v_min=-1.0, v_max=1.0, atoms=3)
    batch = batch_of([0], reward=0.25, discount=0.5)
    assert_close(spy.agent.q(batch.seen, batch.action), [0.3])
    # The better next action's atoms move to -0.25, 0.25 and 0.75.
    goal = torch.tensor([0.0625, 0.5, 0.4375])
    assert_close(spy.learn(batch)[0].priority, [-goal @ now.log()])
    assert_close(spy.agent.policy.network.weight[0, 0], now.log() + 0.1 * (goal - now))


def test_the_quantile_loss_tilts_each_pair_by_its_level():
    quantiles = [[[0, 2], [9, 9]], [[3, 3], [1, 6]]]
    agent = tabular(quantiles, quantiles, "qrdqn", atoms=2).agent
    batch = batch_of([0], reward=0, discount=0.5)
    # The goals are 0.5 and 3. Level 0.25 is below both; level 0.75 is above the first.
    pairs = [0.25 * 0.125, 0.25 * 2.5, 0.25 * 1, 0.75 * 0.5]
    assert_close(agent.critic_loss(batch), [sum(pairs) / 4])
    assert_close(agent.q(batch.seen, batch.action), [1])


@pytest.mark.parametrize("double", [False, True])
@pytest.mark.parametrize(
    ("threshold", "legal", "best"),
    [(0, [1, 1, 1], 0), (0.3, [1, 1, 1], 1), (1, [1, 1, 1], 2), (1, [1, 1, 0], 1)],
)
def test_bcq_allows_only_likely_actions_when_acting_and_in_its_target(
    double, threshold, legal, best
):
    values, likelihood = [[9.0, 5.0, 1.0]] * 2, np.log([[0.1, 0.3, 0.6]] * 2)
    env = counter("dqn", action_space=spaces.Discrete(3), info=lambda _: {"action_mask": legal})
    swap = Swap(q=table(values), imitator=table(likelihood))
    spy = build("dqn", env, swap, bcq_threshold=threshold, double=double, **FROZEN)
    assert spy.greedy()([0], mask=legal) == best
    mask = [[bool(flag) for flag in legal]]
    _, losses = spy.learn(batch_of([1], mask=mask, next_mask=mask))
    assert_close(losses["critic_loss"], (5 - (1 + 0.5 * values[1][best])) ** 2)
    assert_close(losses["imitator_loss"], -np.log(0.3 / np.dot([0.1, 0.3, 0.6], legal)))
