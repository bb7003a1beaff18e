import functools
import multiprocessing
import os
import signal
import sys
from contextlib import closing

import numpy as np
import pytest
import torch

import rlplug
from rlplug.envs import Spec
from rlplug.envs.gym_batch import EnvFailure, GymBatch
from rlplug.envs.workers import WorkerBatch
from tests.support.toys import Counter, Drift, Spy, counter, train


@pytest.fixture(autouse=True)
def _no_child_is_left():
    before = set(multiprocessing.active_children())
    yield
    assert set(multiprocessing.active_children()) <= before


def workers_for(make, count, workers, extras=()):
    return closing(WorkerBatch(make, Spec.of(make()), count, extras, workers))


@pytest.mark.parametrize("algo", ["dqn", "ppo"])
def test_workers_train_the_same_weights(algo, tmp_path):
    here, there = Spy(), Spy()
    results = [
        train(algo, Drift, tmp_path / str(workers), spy, num_envs=3, workers=workers)
        for workers, spy in ((0, here), (2, there))
    ]
    assert torch.equal(here.weights(), there.weights())
    assert results[0].evaluation.returns == results[1].evaluation.returns


def test_masks_durations_and_idle_rows_pass_through_workers():
    make = functools.partial(
        Counter, length=1, info=lambda step: {"action_mask": [1, step], "time_diff": 3}
    )

    def outcome(batch):
        for index in range(3):
            batch.reset(index, index)
        batch.idle[1] = True
        batch.step(np.zeros(3, np.int64))
        return batch.seen, batch.extras, batch.reward, batch.truncated

    with workers_for(make, 3, 2, ["time_diff"]) as batch:
        expected = outcome(GymBatch(make, batch.spec, 3, ["time_diff"]))
        np.testing.assert_equal(outcome(batch), expected)
    assert batch.reward.tolist() == [1, 0, 1]


def test_each_worker_has_one_thread_and_its_own_global_generator():
    def observe(step):
        return [np.random.random()]  # noqa: NPY002

    make = functools.partial(Counter, observe=observe, pay=lambda step: torch.get_num_threads())
    threads = torch.get_num_threads()
    torch.set_num_threads(2)
    with workers_for(make, 2, 2) as batch:
        torch.set_num_threads(threads)
        batch.reset(0, 0)
        batch.reset(1, 0)
        batch.step(np.zeros(2, np.int64))
    assert batch.reward.tolist() == [1, 1]
    assert batch.seen["obs"][0] != batch.seen["obs"][1]


@pytest.mark.parametrize(
    ("fail", "message"),
    [
        (lambda: 1 / 0, "raised ZeroDivisionError"),
        (lambda: sys.exit(3), r"is gone: .* exited \(3\)"),
        (lambda: os.kill(os.getpid(), signal.SIGKILL), "is gone: .* killed by SIGKILL"),
    ],
)
def test_a_failing_worker_ends_the_run_with_its_cause(fail, message, tmp_path):
    env = counter("dqn", pay=lambda step: fail() if step == 2 else 1)
    with pytest.raises(rlplug.RunError, match=f"At step 4, environment 0 of .* {message}"):
        train("dqn", env, tmp_path / "run", num_envs=2, workers=2)


def test_a_failure_names_its_environment_and_leaves_the_others_in_step():
    with workers_for(Counter, 4, 2) as batch:
        for illegal, blamed in (([0, 0, 0, 9], 3), ([0, 9, 9, 0], 1)):
            for index in range(4):
                batch.reset(index, 0)
            with pytest.raises(EnvFailure, match="illegal") as failure:
                batch.step(np.array(illegal))
            assert failure.value.index == blamed
        batch.reset(2, 0)
        assert batch.seen["obs"][2] == 0
