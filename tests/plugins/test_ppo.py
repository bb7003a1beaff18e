import math

import pytest
import torch

import rlplug
from tests.support.toys import Swap, assert_close, batch_of, box, build, counter, table


def ppo(actor=((0, 0),), env=None, **settings):
    swap = Swap(actor=table(actor), critic=table([2]))
    return build("ppo", env, swap, optimizer="sgd", lr=0.1, clip=0.2, **settings)


def row(action, log_prob, advantage=0.0, value=2.0, returns=2.0):
    extra = {"log_prob": log_prob, "advantage": advantage, "value": value, "returns": returns}
    return batch_of([action], extra={name: [number] for name, number in extra.items()})


@pytest.mark.parametrize(
    ("ratio", "advantage", "gain", "slope"),
    [
        (1.1, 2.0, 2.2, 2.2),
        (1.5, 2.0, 2.4, 0),
        (0.5, 2.0, 1.0, 1.0),
        (0.5, -2.0, -1.6, 0),
        (1.5, -2.0, -3.0, -3.0),
    ],
)
def test_the_ratio_is_clipped_only_where_that_lowers_the_gain(ratio, advantage, gain, slope):
    spy = ppo()
    update, losses = spy.learn(row(0, math.log(0.5 / ratio), advantage))
    assert_close(losses["actor_loss"], -gain)
    assert_close(spy.agent.policy.actor.weight, [[0.05 * slope, -0.05 * slope]])
    assert_close(update.metrics["kl"], [ratio - 1 - math.log(ratio)])
    assert update.metrics["clipped"].item() == (ratio != 1.1)


def test_the_ratio_is_joint_over_the_dimensions_of_an_action():
    spy = ppo([[0] * 4], counter("ppo", action_space=box(2)))
    log_prob = -0.5 * (1 + 4) - math.log(2 * math.pi)
    losses = spy.learn(row([1.0, -2.0], log_prob - math.log(1.1), advantage=1.0))[1]
    assert_close(losses["actor_loss"], -1.1)


def test_entropy_earns_its_bonus():
    losses = ppo(entropy_weight=0.5).learn(row(0, math.log(0.5)))[1]
    assert_close(losses["actor_loss"], -0.5 * math.log(2))


@pytest.mark.parametrize(
    ("clip_value", "returns", "error", "step"),
    [(False, 5.0, 3, 0.3), (True, 5.0, 3.8, 0), (True, 0.0, 2, -0.2)],
)
def test_a_clipped_value_takes_the_worse_of_two_errors(clip_value, returns, error, step):
    spy = ppo(clip_value=clip_value)
    losses = spy.learn(row(0, 0.0, value=1.0, returns=returns))[1]
    assert_close(losses["critic_loss"], 0.5 * error**2)
    assert_close(spy.agent.critic.weight, [2 + step])


def test_the_clip_range_falls_to_zero_and_no_further():
    spy = build("ppo", steps=10, clip=0.2, clip_final=0.0, schedule_steps=8)
    clips = [spy.advance(4).agent.clip.item() for _ in range(4)]
    assert clips == pytest.approx([0.2 * 5 / 8, 0.2 / 8, 0, 0])
    assert spy.weights().isfinite().all()


def test_advantages_are_standardised_over_the_rollout_not_the_minibatch():
    spy = build("ppo", rollout_steps=8, batch_size=2, normalize_advantage="standard").advance(8)
    advantage = spy.column("advantage")
    assert_close([advantage.mean(), advantage.std(correction=0)], [0, 1])
    assert advantage.view(4, 2).mean(1).abs().max() > 0.1


def test_the_deviation_starts_where_it_is_set_and_is_learned():
    spy = build("ppo", counter("ppo", action_space=box(2)), log_std=-1.0)
    log_std = spy.agent.policy.actor.log_std
    assert log_std.tolist() == [-1, -1]
    spy.advance(8)
    assert torch.all(log_std != -1)


@pytest.mark.parametrize("option", [{"dropout": 0.1}, {"batch_norm": True}, {"noisy": True}])
def test_what_would_falsify_the_ratio_is_for_the_critic_alone(option):
    with pytest.raises(rlplug.UsageError, match=r"networks\.critic"):
        build("ppo", **option)
    spy = build("ppo", networks={"critic": option}).advance(8)
    assert spy.run.metrics.means()["kl"] == pytest.approx(0, abs=1e-6)
