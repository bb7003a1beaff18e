import json

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

from rlplug import UsageError
from rlplug.envs.spaces import leaves, space_from_data, space_to_data
from tests.support.toys import box, quick

SHAPES = st.lists(st.integers(1, 3), min_size=1, max_size=3).map(tuple)


def ramp(shape):
    return np.arange(np.prod(shape)).reshape(shape)


ARRAYS = st.one_of(
    st.builds(spaces.Discrete, st.integers(1, 9), start=st.integers(-5, 5)),
    SHAPES.map(spaces.MultiBinary),
    SHAPES.map(lambda shape: spaces.MultiDiscrete(ramp(shape) + 1, start=-ramp(shape))),
    SHAPES.map(lambda shape: spaces.Box(-0.1 * ramp(shape), np.inf, shape, np.float64)),
    SHAPES.map(lambda shape: box(*shape, low=-np.inf, high=0.1)),
    SHAPES.map(lambda shape: box(*shape, low=0, high=255, dtype=np.uint8)),
    SHAPES.map(lambda shape: box(*shape, low=0, high=1, dtype=bool)),
    st.just(box(low=-3, high=3, dtype=np.int32)),
)
SPACES = st.recursive(
    ARRAYS,
    lambda parts: (
        st.lists(parts, min_size=1, max_size=3).map(spaces.Tuple)
        | st.dictionaries(st.sampled_from("abc"), parts, min_size=1).map(spaces.Dict)
    ),
    max_leaves=5,
)


@quick
@given(SPACES)
def test_a_space_survives_being_written_as_json(space):
    assert space_from_data(json.loads(json.dumps(space_to_data(space)))) == space


@quick
@given(SPACES)
def test_leaves_cover_an_observation_under_distinct_names(space):
    space.seed(0)
    observation, found = space.sample(), list(leaves(space))
    assert len({leaf.column for leaf in found}) == len(found)
    assert sum(spaces.flatdim(leaf.space) for leaf in found) == spaces.flatdim(space)
    for leaf in found:
        np.testing.assert_allclose(
            np.asarray(leaf.pick(observation), leaf.dtype), 1.0 * leaf.pick(observation), 1e-6
        )


def test_an_unsupported_space_is_refused_by_name():
    with pytest.raises(UsageError, match="type Text are not supported"):
        list(leaves(spaces.Dict(note=spaces.Text(5))))
