import numpy as np
import pytest
from gymnasium import spaces

import rlplug
from tests.support.toys import box, counter, logged

SETTINGS = {"hidden": [16], "lr": 0.02, "batch_size": 64, "compile": "off"}


def imitated(tmp_path, space, choose):
    data = logged(counter("bc", action_space=space), choose, episodes=60)
    run = rlplug.train("bc", data=data, steps=200, out=tmp_path, settings=SETTINGS)
    return run, rlplug.load(run)(np.arange(5.0)[:, None])


def test_it_finds_the_rule_behind_noisy_discrete_logs_and_reports_its_accuracy(tmp_path):
    rng = np.random.default_rng(0)

    def choose(obs):
        return rng.integers(-1, 2) if rng.random() < 0.3 else -1 + 2 * (obs[0] > 2)

    run, actions = imitated(tmp_path, spaces.Discrete(3, start=-1), choose)
    assert actions.tolist() == [-1, -1, -1, 1, 1]
    assert run.metrics[-1]["accuracy"] == pytest.approx(0.8, abs=0.1)


def test_it_finds_the_mean_of_noisy_continuous_logs(tmp_path):
    rng = np.random.default_rng(0)
    _, actions = imitated(
        tmp_path, box(1, low=0, high=100), lambda o: 35 + 10 * o + rng.normal(0, 3)
    )
    assert actions[:, 0] == pytest.approx([35, 45, 55, 65, 75], abs=2)


def test_it_takes_actions_of_several_parts(tmp_path):
    _, actions = imitated(tmp_path, spaces.MultiDiscrete([2, 3]), lambda obs: [obs[0] > 1, 2])
    assert actions.tolist() == [[0, 2], [0, 2], [1, 2], [1, 2], [1, 2]]
