import math

import pytest
import torch
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

import rlplug
from rlplug import Settings, UsageError
from rlplug.kit import Spec, input_shapes
from rlplug.kit.features import Features
from rlplug.kit.inputs import Inputs
from tests.support import training
from tests.support.toys import assert_close, box, quick

BOXCOX = {"type": "boxcox", "boxcox_lambda": 0.5, "boxcox_shift": 1, "mean": 1, "stddev": 2}
CASES = [
    ({"type": "binary"}, [0, -3, 1], [0, 1, 1]),
    ({"type": "probability"}, [0, 0.5, 0.75], [-math.log(99), 0, math.log(3)]),
    ({"type": "continuous", "mean": 1, "stddev": 2}, [5, -99, 99], [2, -6, 6]),
    (BOXCOX, [3, 8, -5], [0.5, 1.5, -1.499]),
    (BOXCOX | {"boxcox_lambda": 0}, [0, math.e**3 - 1], [-0.5, 1]),
    ({"type": "enum", "possible_values": [7, 2]}, [2, 7, 3], [[0, 1], [1, 0], [0, 0]]),
    ({"type": "quantile", "quantiles": [0, 1, 11]}, [-1, 0.5, 6, 12], [0, 0.25, 0.75, 1]),
    ({"type": "quantile", "quantiles": [2, 4]}, [1, 3, 5], [0, 0.5, 1]),
    ({"type": "continuous_action", "min_value": 0, "max_value": 4}, [-1, 3, 4], [-1, 0.5, 1]),
    ({"type": "DO_NOT_PREPROCESS"}, [-2.5, 9], [-2.5, 6]),
]
TABLES = [table for table, _, _ in CASES]


@pytest.mark.parametrize(("table", "raw", "expected"), CASES)
def test_each_type_gives_the_numbers_worked_by_hand_and_zero_when_missing(table, raw, expected):
    scaled = Features([table])(torch.tensor([*raw, math.nan])[:, None])
    assert_close(scaled[:-1].squeeze(1), expected)
    assert not scaled[-1].any()


@quick
@given(st.lists(st.floats(width=32), min_size=len(TABLES), max_size=len(TABLES)))
def test_features_together_equal_each_alone_and_stay_within_six(row):
    raw = torch.tensor([row])
    together = Features(TABLES)(raw)
    assert_close(together, torch.cat([Features([t])(raw[:, [i]]) for i, t in enumerate(TABLES)], 1))
    assert together.abs().max() <= 6


def test_features_replace_the_running_scaling_and_categories_widen_the_input():
    tables = ({"type": "enum", "possible_values": [0, 1, 2]}, {"type": "binary"})
    spec, settings = Spec(box(2), spaces.Discrete(2)), Settings(features=tables, normalize_obs=True)
    inputs = Inputs(spec, settings)
    assert input_shapes(spec, settings) == {"": (4,)}
    assert inputs({"obs": torch.tensor([[2.0, 5.0]])}).obs.tolist() == [[1, 0, 0, 1]]
    assert not inputs.state_dict()


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({}, "type is missing"),
        ({"type": "normal"}, "type must be one of binary"),
        ({"type": "continuous", "mean": 0}, "the type continuous needs stddev"),
        ({"type": "continuous", "mean": 0, "stddev": 0}, "stddev must be above 0"),
        ({"type": "continuous", "mean": "x", "stddev": 1}, "mean must be a finite number"),
        ({"type": "enum", "possible_values": []}, "the type enum needs possible_values"),
        ({"type": "quantile", "quantiles": [1, 1]}, "quantiles must be two or more"),
        ({"type": "continuous_action", "min_value": 1, "max_value": 1}, "min_value must be below"),
        ({"type": "binary", "maen": 0}, "Unknown key 'maen'"),
    ],
)
def test_a_malformed_table_is_refused_by_its_place(table, message):
    with pytest.raises(UsageError, match=rf"features\[1\]: {message}"):
        Features([{"type": "binary"}, table])


@pytest.mark.parametrize("space", [box(2), box(1, 1), spaces.Discrete(3), spaces.Dict(a=box(1))])
def test_features_need_a_flat_box_of_their_size(space):
    with pytest.raises(UsageError, match="features has 1 tables"):
        Inputs(Spec(space, spaces.Discrete(2)), Settings(features=({"type": "binary"},)))


def test_a_saved_policy_keeps_its_features(tmp_path):
    run = training.train("dqn", "CartPole-v1", tmp_path, {"features": TABLES[3:7]})
    assert rlplug.load(run)([1, 0, 2, 3]) in (0, 1)
