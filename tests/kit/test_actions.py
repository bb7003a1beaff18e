import numpy as np
import pytest
import torch
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

import rlplug
from rlplug.kit import Spec
from rlplug.kit.actions import Actions
from tests.support.toys import (
    CONTINUOUS,
    DISCRETE,
    ON_POLICY,
    assert_close,
    box,
    build,
    counter,
    quick,
    train,
)

LOPSIDED = spaces.Box(np.float32([0, -10]), np.float32([1, 30]))


def actions_of(space):
    return Actions(Spec(box(1), space))


def test_unit_actions_stretch_over_the_bounds():
    unit = torch.tensor([[-1.0, -1], [0, 0], [1, 1], [7, -7]])
    assert actions_of(LOPSIDED)(unit).tolist() == [[0, -10], [0.5, 10], [1, 30], [1, -10]]


@quick
@given(
    st.floats(-1e6, 1e6),
    st.floats(0, 1e6),
    st.floats(-3, 3, width=32),
    st.sampled_from([np.float32, np.float64]),
)
def test_scaled_actions_are_in_their_space_and_in_proportion(low, width, unit, dtype):
    space = box(1, low=dtype(low), high=dtype(low + width), dtype=dtype)
    played = actions_of(space)(torch.tensor([[unit]])).numpy()[0]
    assert space.contains(played)
    expected = low + (np.clip(unit, -1, 1) + 1) / 2 * width
    assert played[0] == pytest.approx(expected, abs=1e-6 * (abs(low) + width + 1))


@quick
@given(st.lists(st.booleans(), min_size=1, max_size=9).filter(any))
def test_uniform_noise_is_shared_evenly_among_the_legal_actions(mask):
    legal = np.flatnonzero(mask)
    inside = (torch.arange(len(legal)) + 0.5) / len(legal)
    noise = torch.cat([inside, torch.tensor([0, 1 - 2**-24])])[:, None]
    masks = torch.tensor(mask).expand(len(noise), -1)
    choice = actions_of(spaces.Discrete(len(mask))).uniform(noise, masks)
    assert choice.action.tolist() == [*legal, legal[0], legal[-1]]
    assert_close(choice.log_prob.unique(), [-np.log(len(legal))])


@pytest.mark.parametrize("algo", CONTINUOUS)
def test_warm_up_and_policy_actions_are_stored_on_one_scale(algo):
    spy = build(algo, counter(algo, action_space=LOPSIDED), rollout_steps=16).advance(16)
    played = np.array(spy.envs[0].played)[spy.column("index")]
    assert spy.column("index").min() < 8 <= spy.column("index").max()
    assert_close((played - [0.5, 10]) / [0.5, 20], spy.column("action").clamp(-1, 1))


@pytest.mark.parametrize("algo", DISCRETE)
def test_discrete_spaces_keep_their_start(algo, tmp_path):
    played = []
    env = counter(
        algo,
        action_space=spaces.Discrete(3, start=-1),
        observation_space=spaces.Discrete(3, start=5),
        observe=lambda step: 5 + step % 3,
        played=played,
    )
    policy = rlplug.load(train(algo, env, tmp_path / "run", eval_every=12))
    assert set(played) == {-1, 0, 1}
    assert [policy(5, mask=mask) for mask in np.eye(3)] == [-1, 0, 1]


@pytest.mark.parametrize("algo", ON_POLICY)
def test_multi_discrete_actions_keep_their_start(algo):
    env = counter(algo, action_space=spaces.MultiDiscrete([3, 2], start=[-1, 10]))
    first, second = np.transpose(build(algo, env).advance(32).envs[0].played)
    assert (set(first), set(second)) == ({-1, 0, 1}, {10, 11})
