import json

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

from rlplug import UsageError
from rlplug.envs import Spec
from tests.support.toys import Counter, box


def test_a_spec_reads_candidates_and_frames_and_survives_as_json():
    env = Counter(info=lambda step: {"action_features": np.ones((2, 7))})
    spec = Spec.of(gymnasium.wrappers.FrameStackObservation(env, 3))
    assert (spec.masked, spec.action_features, spec.frames) == (True, 7, 3)
    assert Spec.from_data(json.loads(json.dumps(spec.to_data()))) == spec


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"observation_space": box(3)}, r"shape \(3,\) but gives shape \(1,\)"),
        ({"action_space": box(1, dtype=np.int64)}, "Actions in .* are not supported"),
        (
            {"action_space": box(1), "info": lambda step: {"action_features": [[1]]}},
            "needs a Discrete action space",
        ),
    ],
)
def test_an_environment_that_cannot_work_is_refused(options, message):
    with pytest.raises(UsageError, match=message):
        Spec.of(Counter(**options))


def test_a_short_list_of_candidates_is_padded_and_masked():
    spec = Spec(box(1), spaces.Discrete(3), masked=True, action_features=1)
    seen = spec.blank_seen(1)
    spec.write_choices(seen, 0, None, [[7], [8], [9]])
    spec.write_choices(seen, 0, [0, 1], [[4], [5]])
    assert seen["candidates"].tolist() == [[[4], [5], [0]]]
    assert seen["mask"].tolist() == [[False, True, False]]
    with pytest.raises(ValueError, match="4 candidates but only 3 actions"):
        spec.write_choices(seen, 0, None, np.ones((4, 1)))
    with pytest.raises(ValueError, match="mask has 2 entries, not 3"):
        spec.write_choices(seen, 0, [1, 1], np.ones((3, 1)))


def test_every_part_of_an_action_needs_a_legal_value():
    spec = Spec(box(1), spaces.MultiDiscrete([2, 3]))
    masks = np.array([[1, 0, 0, 0, 1], [1, 1, 0, 0, 0], [0, 0, 1, 1, 1]], bool)
    assert spec.without_choice(masks).tolist() == [False, True, True]


def test_other_action_bounds_make_another_environment():
    with pytest.raises(UsageError, match="other action bounds"):
        Spec(box(1), box(1)).require_same(Spec(box(1), box(1, high=2)), "This", "that")
