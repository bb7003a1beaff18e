import math

import pytest
import torch
from gymnasium import spaces

from tests.support.toys import (
    Formula,
    Swap,
    assert_close,
    assign,
    batch_of,
    box,
    build,
    counter,
    seen,
    table,
)

ALPHA = 0.5
PLAIN = {
    "optimizer": "sgd",
    "lr": 0.1,
    "alpha": ALPHA,
    "learn_alpha": True,
    "critic_reduction": "min",
    "value_network": False,
    "value_entropy": True,
    "actor_every": 1,
}
# In each of three dimensions the mean is 0, the deviation 0.5 and the noise always 1.
ACTION = math.tanh(0.5)
ENTROPY = 3 * (0.5 + math.log(0.5 * math.sqrt(2 * math.pi) * (1 - ACTION**2)))
STILL = batch_of([[0.0] * 3], reward=0, discount=0)  # gives critics nothing to learn


@pytest.fixture
def continuous(monkeypatch):
    """Builds SAC with critics that are slope * sum(action)."""

    def make(slopes, **settings):
        networks = {
            "actor": table([[0] * 3 + [math.log(0.5)] * 3] * 2),
            "critic": Formula(lambda weight, obs, action: action.sum(1)[:, None] * weight, slopes),
        }
        if settings.get("value_network"):
            networks["value"] = table([1, 6])
        env = counter("sac", action_space=box(3))
        spy = build("sac", env, Swap(**networks), critics=len(slopes), **PLAIN | settings)
        monkeypatch.setattr(torch, "randn", torch.ones)
        return spy

    return make


def discrete(**settings):
    """Plays 0.25 and 0.75; the lesser critic says 1 and 2 now, and 8 and 4 a step later."""
    actor = table([[0, math.log(3)]] * 2)
    critic = table([[[1, 5], [3, 2]], [[8, 4], [9, 6]]])
    env = counter("sac", action_space=spaces.Discrete(2))
    return build("sac", env, Swap(actor=actor, critic=critic), critics=2, **PLAIN | settings)


@pytest.mark.parametrize(
    ("slopes", "settings", "ahead"),
    [
        ([1], {}, 4 * 3 * ACTION + ALPHA * ENTROPY),
        ([1, 2], {}, 3 * 3 * ACTION + ALPHA * ENTROPY),
        ([1, 2], {"critic_reduction": "mean"}, 3.5 * 3 * ACTION + ALPHA * ENTROPY),
        ([1, 2], {"value_entropy": False}, 3 * 3 * ACTION),
        ([1, 2], {"log_prob_clip": 0.1}, 3 * 3 * ACTION + ALPHA * 0.1),
    ],
)
def test_critics_chase_the_soft_value_of_their_targets(continuous, slopes, settings, ahead):
    spy = continuous(slopes, **settings)
    assign(spy.agent.target, [4, 3][: len(slopes)])
    actions = [[1.0, 0, 0], [1, 1, 0], [1, 1, 1], [0, 0, -1]]
    batch = batch_of(actions, reward=[1, 2, 3, 4], discount=[0.5, 0, 1, 0])
    goals = torch.tensor([[1 + 0.5 * ahead], [2], [3 + ahead], [4]])
    errors = torch.tensor([[1], [2], [3], [-1]]) * torch.tensor(slopes) - goals
    assert_close(spy.agent.td_errors(batch), errors)
    assert_close(spy.learn(batch)[1]["critic_loss"], errors.square().sum() / 4)


def test_the_actor_follows_the_least_critic_through_its_sample(continuous):
    spy = continuous([3, 2])
    assert_close(spy.learn(STILL)[1]["actor_loss"], -ALPHA * ENTROPY - 2 * 3 * ACTION)
    by_mean = ALPHA * 2 * ACTION - 2 * (1 - ACTION**2)
    by_log_std = 0.5 * by_mean - ALPHA
    expected = [-0.1 * by_mean] * 3 + [math.log(0.5) - 0.1 * by_log_std] * 3
    assert_close(spy.agent.actor.weight[0], expected)
    assert_close(spy.agent.critic.weight, [3, 2])


@pytest.mark.parametrize(
    ("penalty", "size"), [("mean_penalty", 4), ("std_penalty", 0.25), ("sample_penalty", 3 * 6.25)]
)
def test_penalties_add_to_the_actors_loss(continuous, penalty, size):
    def loss(weight):
        spy = continuous([1], **{penalty: weight})
        spy.agent.actor.weight.data[:, :3] = 2
        return spy.learn(STILL)[1]["actor_loss"]

    assert_close(loss(2.0) - loss(0.0), 2 * size)


def test_a_value_network_learns_the_soft_value_and_alone_has_a_target(continuous):
    spy = continuous([3, 2], value_network=True)
    assign(spy.agent.target, [0, 8])
    assert_close(spy.agent.td_errors(batch_of([[1.0, 0, 0]])), [[3 - 5, 2 - 5]])
    error = 1 - (2 * 3 * ACTION + ALPHA * ENTROPY)
    assert_close(spy.learn(STILL)[1]["value_loss"], error**2)
    assert_close(spy.agent.value.weight, [1 - 0.1 * 2 * error, 6])
    assert len(spy.run.learner.state_dict()["targets"]) == 1


@pytest.mark.parametrize(
    ("settings", "surplus"),
    [
        ({"target_entropy": None}, ENTROPY + 3),
        ({"target_entropy": 5.0}, ENTROPY - 5),
        ({"target_entropy": None, "weight_decay": 0.5}, ENTROPY + 3),
        ({"learn_alpha": False}, 0),
    ],
)
def test_the_temperature_moves_by_the_surplus_of_entropy_alone(continuous, settings, surplus):
    spy = continuous([1], **settings)
    spy.learn(STILL)
    assert_close(spy.agent.alpha, ALPHA * math.exp(-0.1 * surplus))


def test_evaluation_plays_the_squashed_mean(continuous):
    spy = continuous([1])
    spy.agent.actor.weight.data[:, :3] = 2
    assert_close(spy.agent.policy(seen([0])), [[math.tanh(2)] * 3])


DISCRETE_ENTROPY = 0.25 * math.log(4) + 0.75 * math.log(4 / 3)


@pytest.mark.parametrize(
    ("given", "ahead"),
    [({}, 0.25 * 8 + 0.75 * 4 + ALPHA * DISCRETE_ENTROPY), ({"next_mask": [[False, True]] * 2}, 4)],
)
def test_discrete_targets_are_exact_expectations_over_legal_actions(given, ahead):
    errors = discrete().agent.td_errors(batch_of([0, 1], **given))
    assert_close(errors, torch.tensor([[1, 3], [5, 2]]) - (1 + 0.5 * ahead))


@pytest.mark.parametrize(
    ("kind", "loss"),
    [
        ("kl", -(0.25 * 1 + 0.75 * 2) - ALPHA * DISCRETE_ENTROPY),
        ("cross_entropy", (math.log(4) + math.e**2 * math.log(4 / 3)) / (1 + math.e**2)),
    ],
)
def test_both_discrete_actor_losses_rest_at_the_softmax_of_q(kind, loss):
    agent = discrete(discrete_actor=kind).agent
    assert_close(agent.outlook(agent.critic, seen([0])).actor_loss, [loss])
    assign(agent.actor, [[1 / ALPHA, 2 / ALPHA]] * 2)
    agent.outlook(agent.critic, seen([0])).actor_loss.backward()
    assert_close(agent.actor.weight.grad, torch.zeros(2, 2))


def test_the_discrete_entropy_target_is_within_reach_of_the_legal_actions():
    agent = build("sac", counter("sac", action_space=spaces.Discrete(4))).agent
    assert 0 < agent.default_entropy(batch_of([0])) < math.log(4)
    masks = [[True, False, False, False], [True, True, False, False]]
    one, two = agent.default_entropy(batch_of([0, 0], mask=masks))
    assert 0 == one < two < math.log(2)


def test_a_delayed_actor_steps_every_other_update():
    spy = build("sac", actor_every=2).advance(14)
    optimizers = spy.run.learner.optimizers
    steps = [next(iter(optimizers[role].state.values()))["step"] for role in ("critic", "actor")]
    assert steps == [6, 3]
