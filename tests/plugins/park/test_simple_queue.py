import numpy as np
import pytest
from scipy.stats import binom

import rlplug
from rlplug_park.simple_queue import Options, baselines
from tests.plugins.park.support import assert_matches, play, recording

NAME = "park:simple_queue"


@pytest.mark.parametrize("index", range(2))
def test_parks_recordings_are_reproduced_from_their_seeds(index):
    recorded, seed, options = recording(f"simple_queue_{index}")
    obs, rewards, terminated, truncated, _ = play(
        rlplug.make_env(NAME, **options), recorded["actions"], seed
    )
    assert_matches(recorded, obs, rewards, terminated)
    assert truncated == [False] * 999 + [True]


def test_a_full_queue_earns_nothing():
    env = rlplug.make_env(NAME, sq_num_servers=2, sq_free_up_prob=0)
    obs, rewards, *_ = play(env, [1, 0, 1, 1])
    assert [busy for busy, _ in obs] == [0, 1, 1, 2, 2]
    assert rewards == [obs[0][1], 0, obs[2][1], 0]


@pytest.mark.parametrize(
    ("servers", "chance", "best"), [(5, 0.5, 2.9997), (5, 0.1, 1.6873), (10, 0.06, 2.0211)]
)
def test_the_optimal_rule_earns_the_known_long_run_reward(servers, chance, best):
    rule = baselines.optimal(Options(sq_num_servers=servers, sq_free_up_prob=chance))
    busy = np.arange(servers + 1)
    admits = np.array([rule(np.column_stack([busy, busy * 0 + q])) for q in range(1, 6)])
    moves = np.mean([binom.pmf(busy, (busy + row)[:, None], 1 - chance) for row in admits], 0)
    steady = np.linalg.matrix_power(moves, 4096)[0]
    assert np.arange(1, 6) @ admits @ steady / 5 == pytest.approx(best, abs=1e-4)


@pytest.mark.parametrize(("policy", "mean"), [("admit_all", 2989), ("random", 1492)])
def test_baselines_agree_with_parks_figures(policy, mean):
    scores = rlplug.evaluate(env=NAME, policy=policy, episodes=50)
    assert scores.mean == pytest.approx(mean, abs=25)
