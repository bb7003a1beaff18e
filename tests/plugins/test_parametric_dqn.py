import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces

import rlplug
from tests.support.toys import Formula, Swap, assert_close, assign, batch_of, box, build, counter

ALGO = "parametric-dqn"
KINDS = {
    "plain": {"dueling": False, "factorized": False},
    "dueling": {"dueling": True, "factorized": False},
    "factorized": {"dueling": False, "factorized": True},
}


class Market(gymnasium.Env):
    """Offers one to four prices, and pays the chosen one."""

    observation_space, action_space = box(1), spaces.Discrete(4)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return [0], self._offer()

    def step(self, action):
        return [0], self.offers[action, 0], True, False, {"action_features": []}

    def _offer(self):
        self.offers = self.np_random.uniform(-2, -1, (self.np_random.integers(1, 5), 1))
        return {"action_features": self.offers}


def priced(weight):
    return Formula(lambda weight, obs, candidates: candidates @ weight, weight)


@pytest.mark.parametrize(
    ("settings", "ahead"), [({"double": False}, -1), ({"double": True}, -3), ({"sarsa": True}, -2)]
)
def test_the_target_runs_over_each_rows_own_candidates(settings, ahead):
    spy = build(ALGO, Market, Swap(q=priced([1])), optimizer="sgd", lr=0.1, **settings)
    assign(spy.agent.target, [-1])
    batch = batch_of(
        [1],
        candidates=[[[7.0], [2], [0], [0]]],
        next_candidates=[[[1.0], [3], [2], [0]]],
        next_mask=[[True, True, True, False]],
        extra={"next_action": [2], "has_next_action": [True]},
    )
    error = 2 - (1 + 0.5 * ahead)
    assert_close(spy.learn(batch)[0].priority, [error])
    assert_close(spy.agent.policy.network.weight, [1 - 0.1 * 2 * error * 2])


def test_plain_discrete_actions_are_one_hot_candidates():
    agent = build(ALGO, None, Swap(q=priced([3, 8])), double=False).agent
    assert_close(agent.critic_loss(batch_of([0, 1])), [(3 - 5) ** 2, (8 - 5) ** 2])


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        ("plain", [2 * (2 + 3), 2 * (2 + 5)]),
        ("dueling", [4 + (4 + 3), 4 + (4 + 5)]),
        ("factorized", [3 * 4 * 3, 3 * 4 * 5]),
    ],
)
def test_each_architecture_joins_state_and_action_in_its_own_way(kind, expected):
    sizes = {"hidden": [2], "action_hidden": [1], "embedding": 3, "activation": "relu"}
    network = build(ALGO, Market, **sizes, **KINDS[kind]).agent.policy.network
    for name, weight in network.named_parameters():
        weight.data.fill_(name.endswith("weight"))
    assert_close(network(torch.tensor([[2.0]]), torch.tensor([[[3.0], [5]]])), [expected])


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("values", ["scalar", "quantile"])
def test_the_best_of_a_varying_list_is_learned(kind, values):
    settings = {"lr": 0.03, "batch_size": 32, "num_envs": 4, "train_every": 4, "values": values}
    spy = build(ALGO, Market, activation="linear", **settings, **KINDS[kind]).advance(240)
    assert set(spy.column("mask").sum(1).tolist()) == {1, 2, 3, 4}
    policy = spy.greedy()
    assert policy([0], candidates=[[-1.9], [-1.1], [-1.5]]) == 1
    assert policy([0], candidates=[[-1.2], [-1.8]]) == 0


def test_the_reward_network_fits_the_reward_of_the_chosen_candidate():
    swap = Swap(reward=priced([3, 8]))
    spy = build(ALGO, None, swap, reward_network=True, optimizer="sgd", lr=0.1)
    assert spy.learn(batch_of([1], reward=6))[1]["reward_loss"] == 4
    assert_close(spy.agent.reward.weight, [3, 8 - 0.1 * 2 * 2])


def test_plain_dqn_refuses_candidates_that_it_cannot_see():
    with pytest.raises(rlplug.UsageError, match="parametric-dqn"):
        build("dqn", Market)


def test_too_many_candidates_are_an_error():
    env = counter(ALGO, info=lambda step: {"action_features": np.ones((2 + step, 1))})
    with pytest.raises(rlplug.RunError, match="3 candidates but only 2 actions"):
        build(ALGO, env).advance(1)
