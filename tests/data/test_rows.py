import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rlplug import UsageError
from rlplug.data import Rows, timeline
from tests.support.toys import quick


def rows_of(obs, **given):
    columns = {"obs": obs, "action": [0] * len(obs), "reward": [0] * len(obs), **given}
    arrays = {
        name: np.array(
            values, bool if name in ("terminated", "truncated", "done", "closing") else float
        )
        for name, values in columns.items()
    }
    wide = {name: arrays[name][:, None] for name in {"obs", "next_obs", "action"} & arrays.keys()}
    return Rows(name="log", columns=arrays | wide, locate=lambda name, row, _: f"{name} {row}")


def steps(rows):
    """Each transition as "obs>next_obs", with T if terminated, C if cut short and ? if open."""
    given = {"open": np.zeros(len(rows.columns["obs"]), bool), **rows.columns}
    columns = (
        given[name].ravel() for name in ("obs", "next_obs", "terminated", "truncated", "open")
    )
    return " ".join(
        f"{a:g}>{'?' if o else f'{b:g}'}{'T' * int(t)}{'C' * int(c)}"
        for a, b, t, c, o in zip(*columns, strict=True)
    )


@pytest.mark.parametrize(
    ("columns", "options", "expected"),
    [
        ({"episode": [0, 0, 0]}, {}, "1>2 2>3 3>3T"),
        ({"episode": [0, 0, 0]}, {"keep_last": False}, "1>2 2>3C"),
        ({"episode": [0, 0, 0]}, {"step_limit": 3}, "1>2 2>3 3>?C"),
        ({"episode": [0, 0, 0]}, {"step_limit": 2}, "1>2 2>3 3>3T"),
        ({"episode": [0, 1, 0]}, {}, "1>3 3>3T 2>2T"),
        ({"step": [0, 1, 0]}, {}, "1>2 2>2T 3>3T"),
        ({"closing": [0, 0, 1]}, {}, "1>2 2>3T"),
        ({"closing": [0, 0, 1]}, {"step_limit": 2}, "1>2 2>3C"),
        ({"closing": [0, 0, 1], "truncated": [0, 0, 1]}, {}, "1>2 2>3C"),
        ({"closing": [0, 1, 0], "terminated": [1, 0, 1]}, {}, "1>2T 3>3T"),
        ({"terminated": [0, 0, 1]}, {"step_limit": 3}, "1>2 2>3 3>3T"),
        ({"terminated": [0, 0, 0]}, {}, "1>2 2>3 3>?C"),
        ({"next_obs": [2, 3, 4], "done": [0, 0, 1]}, {"step_limit": 3}, "1>2 2>3 3>4C"),
        ({"next_obs": [2, 3, 4], "done": [1, 0, 1], "truncated": [1, 0, 0]}, {}, "1>2C 2>3 3>4T"),
        ({"next_obs": [2, 3, 4], "done": [1, 0, 1], "terminated": [1, 0, 0]}, {}, "1>2T 2>3 3>4C"),
        ({"next_obs": [9, 3, np.nan], "done": [0, 0, 1]}, {}, "1>9C 2>3 3>3T"),
        ({"next_obs": [9, 3, 4], "episode": [0, 0, 0]}, {}, "1>9C 2>3 3>4C"),
        ({"next_obs": [9, 3, 4], "episode": [0, 0, 0], "step": [0, 1, 2]}, {}, "1>9 2>3 3>4C"),
        ({"next_obs": [9, 3, 4], "episode": [0, 0, 0], "step": [0, 5, 9]}, {}, "1>9C 2>3 3>4C"),
    ],
)
def test_how_episodes_end(columns, options, expected):
    assert steps(timeline(rows_of([1, 2, 3], **columns), **options)) == expected


@quick
@given(st.lists(st.integers(1, 4), min_size=1, max_size=5), st.randoms())
def test_the_order_of_rows_changes_no_transition_and_each_is_traced_to_its_row(lengths, random):
    log = [(e, t) for e, length in enumerate(lengths) for t in range(length + 1)]
    random.shuffle(log)
    obs, closing = [10 * e + t for e, t in log], [t == lengths[e] for e, t in log]
    episode, step = zip(*log, strict=True)
    rows = timeline(rows_of(obs, episode=episode, step=np.square(step), closing=closing), gaps=True)
    assert steps(rows).split() == [
        f"{10 * e + t}>{10 * e + t + 1}{'T' * (t + 1 == length)}"
        for e, length in enumerate(lengths)
        for t in range(length)
    ]
    for row, (seen,) in enumerate(rows.columns["obs"]):
        assert rows.columns["time_diff"][row] == 2 * (seen % 10) + 1
        assert rows.locate("next_obs", row, 0) == f"obs {obs.index(seen + 1)}"


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"episode": [0, 0, 0], "step": [4, 1, 4]}, "step 2: its episode has this step at step 0"),
        ({"closing": [0, 1, 0]}, "action 1: there is no action, but the episode goes on"),
        ({"closing": [0, 0, 1], "reward": [0, 0, 5]}, "reward 2: the reward 5 has no action"),
        (
            {"episode": [0, 0, 0], "terminated": [1, 0, 0]},
            "reward 1: its episode has already ended",
        ),
    ],
)
def test_rows_that_make_no_episode_are_refused(columns, message):
    with pytest.raises(UsageError, match=message):
        timeline(rows_of([1, 2, 3], **columns))
