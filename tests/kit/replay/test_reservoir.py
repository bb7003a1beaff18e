import numpy as np
import pytest

import rlplug
from rlplug.kit.replay import Reservoir
from tests.support.toys import transition
from tests.support.training import assert_same_run, stop_at_step, train


def test_every_step_is_equally_likely_to_be_kept():
    rng, kept = np.random.default_rng(0), []
    for _ in range(400):
        replay = Reservoir(transition(0), 5, rng, 20)
        for step in range(20):
            replay.add(transition(step))
        kept += replay.column("reward", np.arange(5)).astype(int).tolist()
    assert np.bincount(kept) / 400 == pytest.approx([5 / 20] * 20, abs=0.08)


@pytest.mark.parametrize("prioritized", [False, True])
def test_it_resumes_exactly(tmp_path, prioritized):
    settings = {"reservoir": True, "n_step": 1, "buffer_size": 12, "num_envs": 2}
    settings |= {"prioritized": prioritized, "checkpoint_every": 8}
    whole = train("dqn", "CartPole-v1", tmp_path / "whole", settings)
    cut = train("dqn", "CartPole-v1", tmp_path / "cut", settings, callback=stop_at_step(40))
    assert_same_run(rlplug.resume(cut), whole)


def test_it_is_refused_with_several_steps(tmp_path):
    with pytest.raises(rlplug.UsageError, match="n_step=1"):
        train("dqn", "CartPole-v1", tmp_path, {"reservoir": True, "n_step": 2})
