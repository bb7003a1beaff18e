import copy
import itertools

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from rlplug.envs import Spec
from rlplug.envs.gym_batch import GymBatch
from rlplug.envs.replaying import Replaying
from tests.support.toys import Counter, Drift, quick


def batch_of(make):
    return Replaying(GymBatch(make, Spec.of(make()), 3))


def played(make, steps):
    batch, rng = batch_of(make), np.random.default_rng(steps)
    over = np.ones(3, bool)
    for step in range(steps + 1):
        for index in np.flatnonzero(over):
            batch.reset(index, int(rng.integers(1000)))
        if step < steps:
            batch.step(rng.integers(2, size=3))
            over = batch.terminated | batch.truncated
    return batch


@quick
@given(st.integers(0, 150))
def test_restored_episodes_go_on_as_the_originals_do(steps):
    original, restored = played(Drift, steps), batch_of(Drift)
    assert restored.restore(copy.deepcopy(original.state_dict())) == []
    for batch in (original, restored):
        batch.step(np.array([0, 1, 0]))
    np.testing.assert_equal(restored.state_dict(), original.state_dict())


def test_episodes_that_do_not_repeat_are_reported_lost():
    ticks = itertools.count()

    def unrepeatable():
        return Counter(observe=lambda step: [next(ticks)])

    assert batch_of(unrepeatable).restore(played(unrepeatable, 3).state_dict()) == [0, 1, 2]
