import math

import numpy as np
import pytest
import torch
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

from rlplug import Settings
from rlplug.kit import Spec
from rlplug.kit.inputs import Inputs
from tests.support.toys import assert_close, box, quick


def inputs_of(space, frames=0, **settings):
    return Inputs(Spec(space, spaces.Discrete(2), frames=frames), Settings(**settings))


def scaled(inputs, rows):
    return inputs({"obs": torch.as_tensor(rows)}).obs


@pytest.mark.parametrize(("dtype", "lit"), [(np.uint8, 255), (np.float32, 1)])
@pytest.mark.parametrize(
    ("shape", "options", "pixel", "seen_shape", "seen_pixel"),
    [
        ((64, 64, 3), {}, (5, 6, 2), (3, 64, 64), (2, 5, 6)),
        ((3, 64, 64), {}, (2, 5, 6), (3, 64, 64), (2, 5, 6)),
        ((7, 7, 20), {}, (5, 6, 19), (20, 7, 7), (19, 5, 6)),
        ((20, 7, 7), {}, (19, 5, 6), (20, 7, 7), (19, 5, 6)),
        ((21, 16, 3), {}, (20, 6, 1), (3, 21, 16), (1, 20, 6)),
        ((3, 21, 16), {}, (1, 20, 6), (3, 21, 16), (1, 20, 6)),
        ((4, 96, 96, 3), {}, (2, 5, 6, 1), (12, 96, 96), (7, 5, 6)),
        ((4, 96, 96, 3), {"frames": 4}, (2, 5, 6, 1), (12, 96, 96), (7, 5, 6)),
        ((7, 7, 20), {"image_layout": "channels_first"}, (1, 2, 3), (7, 7, 20), (1, 2, 3)),
        ((3, 8, 8), {"image_layout": "channels_last"}, (1, 2, 3), (8, 3, 8), (3, 1, 2)),
    ],
)
def test_a_lit_pixel_arrives_in_its_own_place(
    shape, options, pixel, seen_shape, seen_pixel, dtype, lit
):
    image, expected = np.zeros(shape, dtype), torch.zeros(seen_shape)
    image[pixel], expected[seen_pixel] = lit, 1
    inputs = inputs_of(box(*shape, low=0, high=lit, dtype=dtype), normalize_obs=True, **options)
    assert torch.equal(scaled(inputs, image[None])[0], expected)


def test_a_grey_image_gains_a_channel_unless_it_is_declared_flat():
    space, image = box(16, 20, low=0, high=255, dtype=np.uint8), np.full((1, 16, 20), 51, np.uint8)
    assert_close(scaled(inputs_of(space), image), torch.full((1, 1, 16, 20), 0.2))
    assert_close(scaled(inputs_of(space, image_layout="flat", normalize_obs=False), image), image)


def test_categories_become_one_hot_from_their_start():
    assert scaled(inputs_of(spaces.Discrete(3, start=5)), [5, 7]).tolist() == [[1, 0, 0], [0, 0, 1]]
    dice = inputs_of(spaces.MultiDiscrete([2, 3], start=[-1, 10]))
    assert scaled(dice, [[0, 10]]).tolist() == [[0, 1, 1, 0, 0]]


@quick
@given(st.lists(st.integers(1, 6), min_size=2, max_size=6), st.sampled_from([0, 1e4]))
def test_running_statistics_are_those_of_all_rows_for_each_feature(sizes, offset):
    rows = np.float32(np.random.default_rng(0).normal([offset, -5], [3, 0.1], (sum(sizes), 2)))
    inputs = inputs_of(box(2), normalize_obs=True, obs_clip=10.0)
    for part in torch.from_numpy(rows).split(sizes):
        inputs.observe({"obs": part})
    inputs.commit()
    exact = rows.astype(np.float64)
    assert_close(scaled(inputs, rows), (exact - exact.mean(0)) / exact.std(0), 5e-3)


def test_statistics_apply_once_committed_and_outliers_are_clipped():
    inputs = inputs_of(box(2), normalize_obs=True, obs_clip=5.0)
    inputs.observe({"obs": torch.tensor([[1.0, 3], [3, 3]])})
    assert_close(scaled(inputs, [[4.0, 3]]), [[4, 3]])
    inputs.commit()
    assert_close(scaled(inputs, [[4.0, 3], [-100, 4]]), [[2, 0], [-5, 5]])


def test_log_scaling_keeps_the_sign_and_plain_inputs_are_not_clipped():
    assert_close(
        scaled(inputs_of(box(3), obs_log_scale=2.0), [[-2.0, 0, 6]]),
        [[-math.log(2), 0, math.log(4)]],
    )
    assert scaled(inputs_of(box(1), normalize_obs=False), [[1000.0]]).item() == 1000
