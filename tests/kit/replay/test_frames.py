import gymnasium
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from rlplug.kit import Buffer, Prioritized
from tests.support.toys import OFF_POLICY, box, build, counter, quick, transition


@quick
@given(
    seed=st.integers(0, 1000),
    depth=st.integers(0, 4),
    capacity=st.integers(1, 16),
    n_step=st.integers(1, 3),
    ranked=st.booleans(),
)
def test_single_frames_give_what_a_plain_buffer_gives(seed, depth, capacity, n_step, ranked):
    rng = np.random.default_rng(seed)

    def noise():
        return rng.integers(256, size=(2, depth, 2, 2) if depth else (2, 2, 2), dtype=np.uint8)

    obs = noise()
    example = transition([0, 0], obs=obs, next_obs=obs, action=np.zeros(2, int))
    plain, frugal = Buffer(example, 100, n_step), Buffer(example, capacity, n_step, {"obs": depth})
    frugal = Prioritized(frugal, 1.0, lambda: 1.0) if ranked else frugal
    for time in range(30):
        ahead = np.concatenate([obs[:, 1:], noise()[:, :1]], 1) if depth else noise()
        ended, slots = rng.random(2) < 0.3, 2 * time + np.arange(2)
        step = transition([0, 0], ended=ended, obs=obs, next_obs=ahead, action=slots)
        plain.add(step)
        frugal.add(step)
        obs = np.where(ended, noise().T, ahead.T).T
        rows = frugal.read(frugal.pick(32, rng)[0], rng)
        expected = plain.read(rows["action"], rng)
        assert rows["action"].min() >= slots[0] - capacity
        for name in ("obs", "next_obs", "present"):
            assert np.array_equal(rows[name], expected[name])


@pytest.mark.parametrize("algo", OFF_POLICY)
def test_stacks_never_mix_episodes_in_a_wrapped_buffer(algo):
    frames = box(16, 16, low=0, high=255, dtype=np.uint8)
    make = counter(
        algo, observation_space=frames, length=3, observe=lambda step: frames.low + 1 + step
    )
    settings = {"buffer_size": 7, "warmup_steps": 20, "batch_size": 32, "cnn": [[2, 8, 8]]}
    spy = build(algo, lambda: gymnasium.wrappers.FrameStackObservation(make(), 4), **settings)
    pairs = torch.cat([spy.advance(21).column("obs"), spy.column("next_obs")], 1)
    assert (255 * pairs[..., 0, 0]).round().unique(dim=0).tolist() == [
        [1, 1, 1, 1, 1, 1, 1, 2],
        [1, 1, 1, 2, 1, 1, 2, 3],
        [1, 1, 2, 3, 1, 2, 3, 4],
    ]
