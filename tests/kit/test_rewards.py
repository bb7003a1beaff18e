import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from rlplug import Settings
from rlplug.kit.rewards import RewardScaler
from tests.support.toys import quick


def scaler(**settings):
    return RewardScaler(Settings(normalize_reward=True, gamma=0.5, reward_clip=1e9, **settings))


@quick
@given(st.integers(0, 1000), st.integers(1, 3), st.integers(1, 11))
def test_rewards_are_divided_by_the_deviation_of_discounted_returns(seed, envs, cut):
    rng = np.random.default_rng(seed)
    rewards, ended = rng.normal(3, 2, (12, envs)), rng.random((12, envs)) < 0.3
    returns, carried = [], 0
    for reward, over in zip(rewards, ended, strict=True):
        returns.append(0.5 * carried + reward)
        carried = returns[-1] * ~over
    before, after = scaler(num_envs=envs, reward_scale=2.0), scaler(num_envs=envs, reward_scale=2.0)
    before.observe(rewards[:cut], ended[:cut])
    after.load_state_dict(before.state_dict())
    after.observe(rewards[cut:], ended[cut:])
    assert after(torch.ones(())).item() == pytest.approx(2 / np.std(returns))


@pytest.mark.parametrize(("reward", "scaled"), [(0.0, 0), (-7.0, -1)])
def test_returns_without_spread_are_not_blown_up(reward, scaled):
    rewards = scaler(num_envs=1)
    rewards.observe(np.full((4, 1), reward), np.ones((4, 1), bool))
    assert rewards(torch.tensor(reward)).item() == pytest.approx(scaled)
