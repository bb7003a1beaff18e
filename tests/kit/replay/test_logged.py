import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rlplug.kit.replay import Buffer, Logged, WithDemos
from tests.support.toys import OFF_POLICY, box, build, counter, logged, quick, transition
from tests.support.user_envs import Pixels


@quick
@given(st.lists(st.booleans(), min_size=1, max_size=30), st.integers(2, 9), st.integers(1, 3))
def test_reach_and_shift_stay_within_what_is_kept_of_an_episode(ends, rows, envs):
    buffer = Buffer(transition([0] * envs), rows * envs)
    for step, end in enumerate(ends):
        buffer.add(transition(step + 100 * np.arange(envs), ended=end))
    shown = {
        name: np.array(a) for name, a in transition([-3, -2, -1], ended=[False, True, True]).items()
    }
    replay = WithDemos(buffer, Logged(shown, 1))
    slots = np.unique(replay.pick(500, np.random.default_rng(0))[0])
    paid = replay.column("reward", slots)
    first, last = (
        replay.column("reward", replay.shift(slots, d * replay.reach(slots, d))) for d in (-1, 1)
    )
    assert (first[:3].tolist(), last[:3].tolist()) == ([-3, -3, -1], [-2, -2, -1])
    kept = range(max(len(ends) - rows, 0), len(ends))
    for reward, start, stop in zip(paid[3:], first[3:], last[3:], strict=True):
        env, step = divmod(int(reward), 100)
        assert stop - 100 * env == next(s for s in kept if s >= step and (ends[s] or s == kept[-1]))
        assert start - 100 * env == max(
            s for s in kept if s <= step and (s == kept[0] or ends[s - 1])
        )


@pytest.mark.parametrize("prioritized", [False, True])
@pytest.mark.parametrize("algo", OFF_POLICY)
def test_demonstrations_are_never_overwritten(algo, prioritized):
    demos = logged(counter(algo, length=10, pay=lambda step: -step))
    spy = build(
        algo, demos=demos, buffer_size=20, train_every=25, prioritized=prioritized, batch_size=512
    )
    spy.advance(108).batches[:-1] = []
    shown = {(-step, 1) for step in range(1, 11)}
    assert spy.distinct("reward", "is_demo") == shown | {(1, 0)}


def test_demonstrations_are_picked_as_often_as_any_row():
    demos = logged(counter("dqn", length=10))
    spy = build("dqn", demos=demos, warmup_steps=29, batch_size=4000).advance(30)
    assert spy.column("is_demo").float().mean() == pytest.approx(10 / 40, abs=0.03)


def test_demonstrated_actions_arrive_on_the_algorithms_scale():
    env = counter("sac", action_space=box(1, low=0, high=100))
    spy = build("sac", env, demos=logged(env, lambda _: [75]), batch_size=64).advance(9)
    assert spy.column("action")[spy.column("is_demo")].unique().tolist() == [0.5]


def test_windows_of_demonstrations_and_of_replay_stay_apart():
    demos = logged(counter("dqn", length=2, pay=lambda step: 10.0 * step))
    spy = build("dqn", counter("dqn", length=2), demos=demos, n_step=3, warmup_steps=9, sarsa=True)
    rows = spy.advance(40).distinct("is_demo", "obs", "reward", "has_next_action")
    assert rows == {(1, 0, 28, 0), (1, 1, 20, 0), (0, 0, 1.9, 0), (0, 1, 1, 0), (0, 0, 1, 0)}


def test_images_of_demonstrations_sit_beside_stored_frames():
    spy = build("dqn", Pixels, demos=logged(Pixels), buffer_size=10).advance(40)
    before, after = (spy.column(name).amax((1, 3)).argmax(1) for name in ("obs", "next_obs"))
    assert spy.column("is_demo").any()
    assert (after == before + 1).all()
