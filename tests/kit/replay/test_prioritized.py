import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from rlplug.kit import Buffer, Prioritized
from tests.support.toys import assert_close, build, quick, transition


def replay_with(errors, capacity, alpha=0.5, beta=1.0):
    replay = Prioritized(Buffer(transition(0), capacity), alpha, lambda: beta)
    for _ in errors:
        replay.add(transition(0))
    replay.prioritize(np.arange(len(errors)), np.array(errors))
    return replay


def sampled(replay, size=3000):
    """Each slot's share of a sample, and its weight."""
    slots, weights = replay.pick(size, np.random.default_rng(0))
    return np.bincount(slots) / size, dict(zip(slots.tolist(), weights.tolist(), strict=True))


def test_rows_are_picked_by_priority_and_new_ones_get_the_highest():
    replay = replay_with([1.0, -4.0], capacity=5)
    shares, weights = sampled(replay)
    assert_close(shares, [1 / 3, 2 / 3], 1e-3)
    assert_close([weights[0], weights[1]], [1, 0.5])
    replay.add(transition(0))
    assert_close(sampled(replay)[0], [1 / 5, 2 / 5, 2 / 5], 1e-3)


@quick
@given(st.lists(st.floats(0, 100), min_size=1, max_size=20), st.integers(0, 9), st.floats(0, 1))
def test_shares_and_weights_follow_any_priorities(errors, spare, beta):
    shares, weights = sampled(replay_with(errors, len(errors) + spare, 0.7, beta))
    priorities = (np.array(errors) + 1e-6) ** 0.7
    assert len(shares) <= len(errors)
    assert_close(shares, priorities[: len(shares)] / priorities.sum(), 1e-3)
    assert_close([*weights.values()], (priorities.min() / priorities[[*weights]]) ** beta)


def test_rounding_never_leads_to_an_empty_slot():
    class Highest:
        def random(self, size):
            return np.full(size, np.nextafter(1, 0))

    replay, rng = replay_with([1.0] * 3, capacity=5, alpha=1.0), np.random.default_rng(0)
    for _ in range(100):
        replay.prioritize(rng.integers(3, size=1000), 10 ** rng.uniform(-6, 12, 1000))
        assert replay.pick(7, Highest())[0].max() < 3


def test_errors_that_are_not_finite_leave_the_priorities_alone():
    replay = replay_with([1.0, 4.0], capacity=2)
    replay.prioritize(np.arange(2), np.array([np.nan, 1]))
    assert_close(sampled(replay)[0], [1 / 3, 2 / 3], 1e-3)


def test_the_correction_rises_linearly_to_one():
    settings = {"priority_alpha": 1.0, "priority_beta": 0.5, "warmup_steps": 4}
    spy, weights = build("dqn", steps=4, prioritized=True, **settings), []
    for _ in range(2):
        spy.advance(2).loop.replay.prioritize(np.arange(2), np.array([1.0, 16]))
        weights.append(sampled(spy.loop.replay)[1][1])
    assert_close(weights, [16**-0.75, 1 / 16])
