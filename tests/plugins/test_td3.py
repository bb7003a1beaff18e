import math

import numpy as np
import pytest
import torch
from gymnasium import spaces

import rlplug
from tests.support.toys import (
    FROZEN,
    Formula,
    Swap,
    assert_close,
    assign,
    batch_of,
    box,
    build,
    counter,
    seen,
)

WIDE = spaces.Box(np.float32([-1, -100]), np.float32([1, 100]))


def constant(action):
    return Formula(lambda weight, obs: weight.expand(len(obs), -1), torch.tensor(action).atanh())


def linear(algo, slopes, action=(0.5, 0.5, 0.5), space=None, **settings):
    """An actor that always plays `action`, and critics that are slope * sum(action)."""
    critic = Formula(lambda weight, obs, action: action.sum(1, keepdim=True) * weight, slopes)
    env = counter(algo, action_space=space or box(len(action)))
    settings = {"target_noise": 0.0, "optimizer": "sgd", "lr": 0.1, **settings}
    swap = Swap(actor=constant(action), critic=critic)
    return build(algo, env, swap, critics=len(slopes), **settings)


@pytest.mark.parametrize(
    ("algo", "slopes", "targets", "errors"),
    [
        ("ddpg", [1], [4], [[-1.5], [0], [1], [-1]]),
        ("td3", [1, 2], [4, 2], [[-0.75, 0.25], [0, 2], [2.5, 5.5], [-1, -2]]),
    ],
)
def test_critics_chase_the_least_target_value_of_the_target_action(algo, slopes, targets, errors):
    spy = linear(algo, slopes)
    assign(spy.agent.target_critic, targets)
    assign(spy.agent.target_policy, [math.atanh(0.25)] * 3)
    actions = [[1.0, 0, 0], [1, 1, 0], [1, 1, 1], [0, 0, -1]]
    batch = batch_of(actions, reward=[1, 2, -1, 0], discount=[0.5, 0, 1, 0])
    errors = torch.tensor(errors)
    assert_close(spy.agent.td_errors(batch), errors)
    update, losses = spy.learn(batch, spy.agent.update_critic)
    assert_close(update.priority, errors.abs().mean(1))
    assert_close(losses["critic_loss"], errors.square().sum() / 4)
    gradient = 2 * torch.tensor([1.0, 2, 3, -1]) @ errors / 4
    assert_close(spy.agent.critic.weight, torch.tensor(slopes) - 0.1 * gradient)


@pytest.mark.parametrize(
    ("settings", "slope"),
    [
        ({"actor_follows": "first", "action_penalty": 0.0}, 3),
        ({"actor_follows": "min", "action_penalty": 0.0}, 2),
        ({"actor_follows": "first", "action_penalty": 1.0}, 3 - 2 * 0.5),
    ],
)
def test_the_actor_climbs_its_critic_and_leaves_it_alone(settings, slope):
    spy = linear("td3", [3, 2], [0.5], **settings)
    for _ in range(2):  # the second would show a gradient left over from the first
        assign(spy.agent.policy, [math.atanh(0.5)])
        spy.learn(batch_of([[0.0]], reward=0, discount=0))
        assert_close(spy.agent.policy.actor.weight, [math.atanh(0.5) + 0.1 * slope * 0.75])
        assert_close(spy.agent.critic.weight, [3, 2])


@pytest.mark.parametrize(("algo", "every"), [("ddpg", 1), ("td3", 2), ("td3", 3)])
def test_the_actor_and_all_targets_wait_for_their_turn(algo, every):
    spy = build(algo, actor_every=every).advance(8)
    agent = spy.agent
    networks = agent.critic, agent.policy, agent.target_critic, agent.target_policy
    for update in range(1, 7):
        before = [[*network.parameters()][-1].clone() for network in networks]
        spy.advance(1)
        after = [[*network.parameters()][-1] for network in networks]
        moved = [not torch.equal(*pair) for pair in zip(before, after, strict=True)]
        assert moved == [True] + [update % every == 0] * 3


def test_target_noise_differs_by_row_and_dimension_and_is_clipped_twice():
    spy = linear("td3", [1, 1], [0.0, 0.9], WIDE, target_noise=0.2, target_noise_clip=0.3)
    given = []
    spy.agent.target_critic.register_forward_pre_hook(lambda _, inputs: given.append(inputs[1]))
    spy.agent.td_errors(batch_of(torch.zeros(256, 2)))
    (actions,) = given
    assert_close(actions.amin(0), [-0.3, 0.6])
    assert_close(actions.amax(0), [0.3, 1])
    assert actions[:, 0].abs().median() == pytest.approx(0.6745 * 0.2, rel=0.2)
    assert abs(actions.T.corrcoef()[0, 1]) < 0.2


@pytest.mark.parametrize("algo", ["ddpg", "td3"])
@pytest.mark.parametrize(("noise", "deviation"), [("normal", 0.1), ("normal_0.1", 0.2)])
def test_exploration_differs_by_row_and_dimension_and_scales_with_the_range(algo, noise, deviation):
    settings = {"noise_std": 0.1, "num_envs": 256, "warmup_steps": 0, "train_every": 1000}
    spy = linear(algo, [1], [0.0, 0.0], WIDE, noise=noise, **settings).advance(256)
    played = spy.run.collector.played
    assert played.std(0) == pytest.approx([deviation, 100 * deviation], rel=0.15)
    assert abs(np.corrcoef(played.T)[0, 1]) < 0.2


@pytest.mark.parametrize(("noise", "actions"), [("none", [0.5]), ("normal_1000", [-1, 1])])
def test_noise_can_be_off_and_never_leaves_the_bounds(noise, actions):
    spy = linear("ddpg", [1], [0.5], noise=noise, num_envs=16)
    assert_close(spy.act([0] * 16).action.unique(), actions)


def test_ou_noise_reverts_and_restarts_with_each_episode(monkeypatch):
    settings = {"noise_std": 0.2, "ou_theta": 2.0, "ou_dt": 0.25, "warmup_steps": 0}
    spy = linear("ddpg", [1], [0.0], noise="ou", train_every=1000, **settings)
    spy.envs[0].length = 3
    monkeypatch.setattr(torch, "randn_like", torch.ones_like)
    assert np.ravel(spy.advance(5).envs[0].played) == pytest.approx([0.1, 0.15, 0.175, 0.1, 0.15])


def test_noise_falls_linearly_to_its_floor():
    settings = {"noise_std": 0.5, "noise_final": 0.1, "noise_fraction": 0.5}
    spy = build("td3", steps=4, noise="normal", **settings)
    deviations = [spy.advance(1).agent.noise.std.item() for _ in range(4)]
    assert deviations == pytest.approx([0.5, 0.3, 0.1, 0.1])


def test_discrete_ddpg_plays_the_highest_score_and_stores_them_all():
    settings = {"noise": "none", "warmup_steps": 2, "batch_size": 32}
    spy = linear("ddpg", [1], [0.1, 0.5, -0.2], spaces.Discrete(3), **settings).advance(3)
    (batch,) = spy.batches
    chosen = batch.index == 2
    assert set(batch.action[chosen].tolist()) == {1}
    assert_close(batch.extra["scores"][chosen][0], [0.1, 0.5, -0.2])
    # The critic sums what it is given. A random action stands as 1 beside two of -1.
    assign(spy.agent.critic, [1])
    assign(spy.agent.target_critic, [0])
    assert_close(spy.agent.td_errors(batch)[:, 0] + 1, torch.where(chosen, 0.4, -1))


def test_discrete_ddpg_gives_masked_actions_the_least_score():
    policy = linear("ddpg", [1], [0.9, 0.1], spaces.Discrete(2)).agent.target_policy
    assert_close(policy.vector(seen([0], mask=[[False, True]])), [[-1, 0.1]])


def test_the_action_can_join_later_with_batch_norm_on_the_state_only():
    spy = build("ddpg", hidden=[6, 4], action_layer=1, batch_norm=True, noisy=False)
    critic = spy.agent.critic[0]
    layers = [m for m in critic.modules() if isinstance(m, torch.nn.Linear | torch.nn.BatchNorm1d)]
    assert [tuple(layer.weight.shape) for layer in layers] == [(1,), (6, 1), (4, 7), (1, 4)]


def test_the_action_layer_is_checked_against_the_critic_alone():
    spy = build("td3", hidden=[8, 8], action_layer=2, networks={"actor": {"hidden": [8]}})
    assert spy.advance(10).run.clock.updates == 2
    with pytest.raises(rlplug.UsageError, match="action_layer"):
        build("td3", hidden=[8], action_layer=2)


def test_the_saturation_penalty_pulls_back_an_actor_that_tanh_has_cut_off():
    actor = Formula(lambda weight, obs: weight.expand(len(obs), 1), [20.0])
    spy = build("ddpg", None, Swap(actor=actor), optimizer="sgd", lr=0.1, saturation_penalty=0.5)
    spy.learn(batch_of([[0.0]]))
    assert actor.weight.item() == pytest.approx(20 - 0.1 * 0.5 * 2 * 20)


def test_td3_bc_scales_q_by_its_size_and_adds_the_distance_to_the_logged_action():
    actor = Formula(lambda weight, obs: weight + 0 * obs, [0.0])
    critic = Formula(lambda weight, obs, action: weight * obs + 0 * action, [1.0])
    spy = build("td3", None, Swap(actor=actor, critic=critic), critics=1, bc_alpha=2.5, **FROZEN)
    _, losses = spy.learn(batch_of([[0.5], [-1.0]], obs=[-2, 6]))
    assert_close(losses["actor_loss"], -2.5 * 2 / 4 + (0.25 + 1) / 2)
