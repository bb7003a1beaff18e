import pytest

from rlplug.kit import Clock, linear


def at(clock, **counters):
    vars(clock).update(counters)
    return clock


@pytest.mark.parametrize(("steps", "value"), [(0, 1), (25, 0.6), (50, 0.2), (512, 0.2)])
def test_a_linear_schedule_stays_at_its_end(steps, value):
    assert linear(1, 0.2, until=0.5)(at(Clock(100), steps=steps)) == pytest.approx(value)


def test_a_budget_in_episodes_drives_schedules_and_the_end():
    assert at(Clock(max_episodes=4), steps=999, episodes=1).progress == 0.25
    assert [at(Clock(max_episodes=4), episodes=n).exhausted for n in (3, 4)] == [False, True]


def test_schedules_may_have_their_own_horizon():
    assert at(Clock(1000, schedule_steps=100), steps=50).progress == 0.5
