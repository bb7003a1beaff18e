import math

import pytest

from tests.support.toys import Swap, assert_close, batch_of, box, build, counter, table

ONE_TO_THREE = [[0, math.log(3)]]


def a2c(actor=ONE_TO_THREE, env=None, **settings):
    swap = Swap(actor=table(actor), critic=table([2]))
    return build("a2c", env, swap, optimizer="sgd", lr=0.1, **settings)


def test_the_actor_steps_along_the_advantage():
    spy = a2c()
    losses = spy.learn(batch_of([0], extra={"advantage": [2.0], "returns": [2.0]}))[1]
    assert_close(losses["actor_loss"], 2 * math.log(4))
    assert_close(spy.agent.policy.actor.weight, [[0.15, math.log(3) - 0.15]])


@pytest.mark.parametrize(("loss", "value", "step"), [("mse", 9, 0.6), ("huber", 2.5, 0.1)])
def test_the_critic_steps_towards_the_return(loss, value, step):
    spy = a2c(loss=loss)
    losses = spy.learn(batch_of([0], extra={"advantage": [0.0], "returns": [5.0]}))[1]
    assert_close(losses["critic_loss"], value)
    assert_close(spy.agent.critic.weight, [2 + step])


def test_the_entropy_bonus_widens_the_policy_whatever_was_sampled():
    spy = a2c([[0, 0]], counter("a2c", action_space=box(1)), entropy_weight=0.5)
    spy.learn(batch_of([[3.0]], extra={"advantage": [0.0], "returns": [2.0]}))
    assert_close(spy.agent.policy.actor.weight, [[0, 0.05]])


@pytest.mark.parametrize(("steps", "goal"), [(1, 1 + 0.5 * 4), (3, 1 + 0.5 + 0.25 + 16 / 8)])
def test_a_rollout_makes_one_update_on_its_n_step_returns(steps, goal):
    swap = Swap(critic=table([2, 4, 8, 16]))
    spy = build("a2c", None, swap, rollout_steps=steps, gamma=0.5).advance(steps)
    assert spy.run.clock.updates == 1
    assert (0, goal, goal - 2) in spy.distinct("obs", "returns", "advantage")
