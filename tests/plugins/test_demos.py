import functools
import itertools

import numpy as np
import pytest
import torch

import rlplug
from rlplug_demos import cloning_card, fd_card
from tests.plugins.test_her import Climb
from tests.support import toys
from tests.support.toys import (
    FROZEN,
    OFF_POLICY,
    Formula,
    Swap,
    assert_close,
    batch_of,
    box,
    counter,
    logged,
)
from tests.support.training import assert_same_run, stop_at_step, train, weights


def build(algo, card, own=(), env=None, *addons, demos=None, **settings):
    env = env or counter(algo)
    return toys.build(
        algo, env, card, *addons, demos=demos or logged(env), Addon=dict(own), **settings
    )


@pytest.mark.parametrize("algo", OFF_POLICY)
def test_fd_pretrains_on_demonstrations_alone_before_any_step(algo):
    spy = build(algo, fd_card, {"pretrain": 6}).advance(4).advance(4)
    assert (spy.run.clock.updates, spy.run.clock.steps) == (6, 0)
    assert spy.column("is_demo").all()
    assert spy.advance(4).run.clock.steps == 4


def test_fd_adds_the_n_step_loss_of_the_same_rows():
    env = counter("dqn", length=3, ending="terminated", pay=float)
    own = {"pretrain": 1, "n_step": 2, "n_step_weight": 0.5}
    q = Swap(q=toys.table([[10, 10]] * 4))
    spy = build("dqn", fd_card, own, env, q, batch_size=3, **FROZEN).advance(1)
    assert spy.column("obs").flatten().tolist() == [0, 1, 2]  # one from each third of the total
    one, two = np.array([1 + 9, 2 + 9, 3]), np.array([1 + 1.8 + 8.1, 2 + 2.7, 3])
    expected = ((10 - one) ** 2 + 0.5 * (10 - two) ** 2).mean()
    assert_close(spy.run.metrics.means()["critic_loss"], expected)


def test_fd_priorities_add_the_actors_loss_and_a_bonus_for_demonstrations():
    critic = Formula(lambda weight, obs, action: weight + 0 * action, [3.0])
    own = {"pretrain": 1, "n_step_weight": 0, "demo_priority": 2, "actor_priority": 0.5}
    env = counter("ddpg", length=1)
    spy = build("ddpg", fd_card, own, env, Swap(critic=critic), priority_alpha=1, **FROZEN).advance(
        1
    )
    error = abs(3 - (1 + 0.9 * 3))
    assert_close(spy.loop.replay.state_dict()["priorities"], [error + 0.5 * 3**2 + 2])


@pytest.mark.parametrize("algo", OFF_POLICY)
def test_cloning_begins_every_batch_with_demonstrations(algo):
    spy = build(algo, cloning_card, {"rows": 3}).advance(200)
    shown = spy.column("is_demo").view(-1, 8)
    assert shown[:, :3].all()
    assert shown[-50:, 3:].float().mean() < 0.1


@pytest.mark.parametrize(
    ("own", "shown", "term"),
    [
        ({}, [0.5, -1.0], 2 * 0.25 / 2),
        ({"q_filter": False}, [0.5, -1.0], 2 * (0.25 + 1) / 2),
        ({}, [-0.5, -1.0], 0),  # no row passes
        ({"relative": True}, [0.5, -1.0], 2 * 0.75 * 0.25 / 2),
    ],
)
def test_the_cloning_loss_counts_only_actions_that_the_critic_prefers(own, shown, term):
    actor = Formula(lambda weight, obs: weight + 0 * obs, [0.0])
    critic = Formula(lambda weight, obs, action: weight * action, [1.0])
    own = {"rows": 2, "weight": 2, "relative": False, **own}
    spy = build("ddpg", cloning_card, own, None, Swap(actor=actor, critic=critic), **FROZEN)
    _, losses = spy.learn(batch_of([[a] for a in [*shown, 0.9, 0.9]]))
    assert_close(losses["actor_loss"], term)


@pytest.mark.parametrize("algo", ["sac", "td3", "ddpg"])
def test_cloning_predicts_the_demonstrated_action_in_the_environments_units(algo):
    env = counter(algo, action_space=box(1, low=0, high=100))
    own, demos = {"q_filter": False, "weight": 100, "relative": False}, logged(env, lambda _: [75])
    spy = build(
        algo, cloning_card, own, env, demos=demos, lr=0.005, gamma=0, batch_size=32
    ).advance(200)
    assert spy.greedy()([2.0]).item() == pytest.approx(75, abs=3)


@pytest.mark.parametrize("algo", ["dqn", "c51", "parametric-dqn", "sac", "ddpg"])
@pytest.mark.parametrize("action", [0, 1])
def test_cloning_learns_a_discrete_action(algo, action):
    env = counter("dqn")
    own, demos = {"q_filter": False, "weight": 10, "relative": False}, logged(env, lambda _: action)
    spy = build(algo, cloning_card, own, env, demos=demos, lr=0.02).advance(50)
    assert spy.greedy()(torch.arange(5.0)[:, None]).tolist() == [action] * 5


def test_cloning_pulls_towards_an_action_that_bcq_rules_out():
    imitator, demos = toys.table([[9.0, -9.0]] * 6), logged(counter("dqn"), lambda _: 1)
    spy = build(
        "dqn", cloning_card, {}, None, Swap(imitator=imitator), demos=demos, bcq_threshold=0.1
    )
    assert spy.advance(12).run.metrics.means()["cloning_error"] < 5


@pytest.mark.parametrize("offline", [False, True])
def test_all_three_work_together_in_any_order_and_resume_exactly(tmp_path, offline):
    env = functools.partial(Climb, "sac", desired=3, stops=True)
    logs = {"demos": logged(env, episodes=2), "data": logged(env, episodes=3) if offline else None}
    settings = {"fd.pretrain": 5, "fd.actor_priority": 1, "actor_every": 2}
    runs = [
        train("sac", env, tmp_path / "".join(order), settings, addons=order, **logs)
        for order in itertools.permutations(["fd", "cloning", "her"])
    ]
    assert len({tuple(weights(run)) for run in runs}) == 1
    asked = {"addons": ["fd", "cloning", "her"], "callback": stop_at_step(24)}
    cut = train("sac", env, tmp_path / "cut", settings, **asked, **logs)
    assert_same_run(rlplug.resume(cut, env=env), runs[0])
