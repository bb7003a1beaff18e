import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rlplug
from rlplug.envs import FIRST_SELECTION_SEED
from rlplug_park.cache.traces import synthesize
from tests.plugins.park.support import assert_matches, play, recording, reference_path, write_rows

NAME = "park:cache"


def cache(folder, requests, **options):
    rows = [(time, *request) for time, request in enumerate(requests)]
    return rlplug.make_env(NAME, cache_trace=write_rows(folder / "trace", rows), **options)


def rewards_of(env, actions, seed=0):
    env.reset(seed=seed)
    rewards = []
    for action in actions:
        _, reward, _, truncated, _ = env.step(action)
        rewards.append(reward)
        if truncated:
            return rewards
    raise AssertionError("the episode did not end")


@pytest.mark.parametrize("index", range(3))
def test_parks_recordings_are_reproduced(tmp_path, index):
    recorded, _, options = recording(f"cache_{index}")
    trace = write_rows(tmp_path / "trace", recorded["trace"])
    env = rlplug.make_env(NAME, cache_trace=trace, **options)
    obs, rewards, terminated, truncated, _ = play(env, recorded["actions"])
    assert_matches(recorded, obs, rewards, truncated)
    assert not any(terminated)


@pytest.mark.parametrize(
    ("policy", "eviction", "hit"),
    [
        ("admit_all", "smallest", 11_745),
        ("admit_seen", "smallest", 12_407),
        ("admit_recent", "smallest", 14_156),
        ("admit_if_fits", "smallest", 15_525),
        ("admit_all", "lru", 15_486),
    ],
)
def test_baselines_earn_parks_figures(policy, eviction, hit):
    trace = reference_path("data/cache/webcachesim_test.tr")
    options = {"cache_trace": trace, "eviction": eviction}
    assert rlplug.evaluate(env=NAME, policy=policy, options=options, episodes=1).mean == hit


@pytest.mark.parametrize(("eviction", "rewards"), [("smallest", [0, 3, 5]), ("lru", [0, 3, 0])])
def test_eviction_takes_the_smallest_or_the_least_recent(tmp_path, eviction, rewards):
    requests = [(1, 3), (2, 5), (1, 3), (3, 4), (2, 5)]
    env = cache(tmp_path, requests, cache_size=10, eviction=eviction)
    assert rewards_of(env, [1] * 5) == rewards


def test_each_quirk_can_be_mended(tmp_path):
    requests = [(1, 6), (2, 10), (3, 6), (1, 6), (9, 1)]
    obs, *_ = play(cache(tmp_path, requests, cache_size=10), [1, 1, 1])
    assert [row.tolist() for row in obs] == [[0, 10, 500], [10, 4, 500], [6, 4, 500], [6, 4, 500]]
    mended = dict.fromkeys(["forget_evicted", "blind_start", "refuse_full_size"], False)
    obs, *_ = play(cache(tmp_path, requests, cache_size=10, **mended), [1, 1, 1])
    assert [row.tolist() for row in obs] == [[6, 10, 500], [10, 4, 500], [6, 0, 500], [6, 4, 3]]


@settings(max_examples=60)
@given(
    requests=st.lists(st.tuples(st.integers(0, 5), st.integers(0, 9)), max_size=40),
    actions=st.lists(st.integers(0, 1), min_size=41, max_size=41),
    eviction=st.sampled_from(["smallest", "lru"]),
)
def test_both_rewards_give_the_same_return(tmp_path_factory, requests, actions, eviction):
    folder, options = tmp_path_factory.mktemp("cache"), {"cache_size": 8, "eviction": eviction}
    park, shaped = (
        rewards_of(cache(folder, [(0, 1), *requests], reward=reward, **options), actions)
        for reward in ("park", "per_admission")
    )
    assert sum(park) == sum(shaped)


def test_ids_too_large_for_a_float_stay_apart(tmp_path):
    (tmp_path / "trace").write_text("".join(f"0 {2**64 - 1 - n % 2} 3\n" for n in range(4)))
    assert rewards_of(rlplug.make_env(NAME, cache_trace=tmp_path / "trace"), [1, 1]) == [0, 6]


def test_only_training_is_cut_to_stretches(tmp_path):
    env = cache(tmp_path, [(1, 2)] * 100, train_requests=10)
    assert rewards_of(env, [1], FIRST_SELECTION_SEED) == [2 * 9]
    assert rewards_of(env, [1], 0) == [2 * 99]


def test_a_trace_of_which_nothing_fits_is_refused(tmp_path):
    with pytest.raises(rlplug.UsageError, match=r"Nothing in trace fits .* smallest size is 4,096"):
        cache(tmp_path, [(1, 4096), (2, 0), (1, 4096)])


def test_half_the_synthetic_traces_put_popular_objects_first_in_line_for_eviction():
    favourites = [
        np.bincount(trace[:, 0]).argmax() for trace in synthesize(np.random.RandomState(0))
    ]
    assert sum(favourite == 0 for favourite in favourites) == 50
