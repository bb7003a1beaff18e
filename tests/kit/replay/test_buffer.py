import copy

import numpy as np
from hypothesis import example, given
from hypothesis import strategies as st

from rlplug.kit import Buffer, Prioritized
from tests.support.toys import quick, transition

ENDS = st.lists(st.lists(st.booleans(), min_size=3, max_size=3), min_size=1, max_size=25)


def step_of(time, ended):
    """Environment i pays and observes 1000 i + time."""
    stamp = 1000 * np.arange(len(ended)) + time
    return transition(stamp, ended=np.array(ended), obs=stamp, next_obs=stamp + 1)


@quick
@given(ends=ENDS, envs=st.integers(1, 3), capacity=st.integers(1, 20), n_step=st.integers(1, 5))
@example(ends=[[False] * 3] * 21, envs=2, capacity=8, n_step=3)
def test_windows_hold_consecutive_steps_of_one_episode(ends, envs, capacity, n_step):
    buffer, rng = Buffer(step_of(0, [False] * envs), capacity, n_step), np.random.default_rng(0)
    for time, ended in enumerate(ends):
        buffer.add(step_of(time, ended[:envs]))
    slots, weights = buffer.pick(400, rng)
    rows = buffer.read(np.unique(slots), rng)
    newest = range(len(ends))[capacity // -envs :]
    assert set(rows["obs"]) == {1000 * env + time for env in range(envs) for time in newest}
    assert set(weights) == {1}
    for row, stamp in enumerate(rows["obs"]):
        (env, time), expected = divmod(stamp, 1000), []
        for ended in ends[time : time + n_step]:
            expected.append(stamp + len(expected))
            if ended[env]:
                break
        assert rows["reward"][row][rows["present"][row]].tolist() == expected
        assert rows["next_obs"][row] == expected[-1] + 1


def test_a_closed_episode_ends_its_windows():
    buffer = Buffer(step_of(0, [False] * 2), 10)
    buffer.add(step_of(0, [False] * 2))
    buffer.close_episodes([1])
    buffer.add(step_of(1, [False] * 2))
    assert buffer.window(np.arange(2), 2)[1].tolist() == [[True, True], [True, False]]


@quick
@given(ends=ENDS, capacity=st.integers(1, 30), save_every=st.integers(1, 9), ranked=st.booleans())
def test_replay_saved_in_parts_comes_back_and_goes_on_alike(ends, capacity, save_every, ranked):
    def step(time, ended):
        plain = step_of(time, ended)
        stacks = plain["obs"][:, None, None] + np.arange(2)[:, None]
        return plain | {"obs": stacks, "next_obs": stacks + 1}

    def empty():
        buffer = Buffer(step(0, ends[0]), capacity, 2, {"obs": 2})
        return Prioritized(buffer, 0.5, lambda: 1.0) if ranked else buffer

    original, restored, parts, saved = empty(), empty(), [], 0
    for time, ended in enumerate(ends, 1):
        original.add(step(time, ended))
        original.prioritize(original.turnover()[0], np.arange(3.0) * time)
        if time % save_every == 0 or time == len(ends):
            start, saved = max(saved, original.oldest), time
            parts.append((start, time, copy.deepcopy(original.rows(start, time))))
    for start, stop, rows in parts:
        if stop > original.oldest:
            restored.restore_rows(start, rows)
    restored.load_state_dict(copy.deepcopy(original.state_dict()))

    def next_sample(replay):
        replay.add(step(len(ends) + 1, ends[0]))
        slots, weights = replay.pick(64, rng := np.random.default_rng(0))
        return replay.read(slots, rng) | {"weight": weights}

    np.testing.assert_equal(next_sample(restored), next_sample(original))
