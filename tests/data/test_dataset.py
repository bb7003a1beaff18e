import numpy as np
import pytest
from gymnasium import spaces

from rlplug import UsageError
from rlplug.data import Dataset
from rlplug.envs import Spec
from tests.support.toys import box

PLAIN = Spec(box(1), spaces.Discrete(2))
MASKED = Spec(box(1), spaces.Discrete(2), masked=True)


def dataset(spec=PLAIN, features=(), **given):
    seen = spec.blank_seen(3)
    columns = seen | {f"next_{name}": blank for name, blank in seen.items()}
    columns |= {"action": spec.blank_played(3), "reward": np.float32([1, 2, 4])}
    columns |= {"terminated": np.array([True, False, False]), "truncated": np.arange(3) == 2}
    for name, values in given.items():
        columns[name] = np.array(values, columns[name].dtype if name in columns else np.float32)
    return Dataset(name="log", spec=spec, columns=columns, features=features)


def test_returns_are_summed_within_episodes():
    assert (dataset().starts.tolist(), dataset().returns.tolist()) == ([0, 1], [1, 6])


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"reward": [0, np.inf, 0]}, "row 2, column reward: inf is not a finite"),
        ({"obs": [[0], [0], [np.nan]]}, "row 3, column obs: nan is not a finite"),
        ({"propensity": [np.nan, 0, 1]}, "row 2, column propensity: 0.0 is no probability"),
        ({"action": [0, 2, 0]}, "row 2, column action: 2 is not in"),
        (
            {"spec": MASKED, "mask": [[1, 1], [0, 1], [1, 1]]},
            "row 2, column action: 0 is an action",
        ),
        ({"truncated": [0, 0, 0]}, "neither terminated nor truncated"),
        ({"obs": [0, 0, 0]}, "The column obs of log is"),
    ],
)
def test_values_that_nothing_could_learn_from_are_refused(given, message):
    with pytest.raises(UsageError, match=message):
        dataset(**given).checked()


def test_with_features_an_input_may_be_missing():
    assert len(dataset(features=({"type": "binary"},), obs=[[np.nan]] * 3).checked()) == 3


def test_continuous_actions_are_clipped_and_an_empty_next_mask_terminates():
    wide = dataset(Spec(box(1), box(1)), action=[[-3], [0.5], [1.1]]).checked()
    assert wide.columns["action"].ravel().tolist() == [-1, 0.5, 1]
    stuck = dataset(MASKED, next_mask=[[1, 1], [0, 0], [1, 1]]).checked()
    assert stuck.columns["terminated"].tolist() == [True, True, False]


def test_data_fits_a_spec_that_differs_only_in_masks_that_forbid_nothing():
    assert dataset().fitted_to(MASKED, "it").checked().columns["mask"].all()
    assert "mask" not in dataset(MASKED).fitted_to(PLAIN, "it").checked().columns
    for data in (dataset(MASKED, mask=[[1, 0]] * 3), dataset(Spec(box(2), spaces.Discrete(2)))):
        with pytest.raises(UsageError, match="but it has observations Box"):
            data.fitted_to(PLAIN, "it")
