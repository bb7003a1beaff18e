import json

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from hypothesis import given, settings
from hypothesis import strategies as st

import rlplug
from rlplug_park.load_balance import Options, baselines
from tests.plugins.park.support import reference

NAME = "park:load_balance"


def play(seed, actions, **options):
    """Observations, then each step's reward, both end flags and clock."""
    env = rlplug.make_env(NAME, **options)
    first, _ = env.reset(seed=seed)
    obs, rewards, terminated, truncated, infos = zip(*map(env.step, actions), strict=True)
    return np.array([first, *obs]), rewards, terminated, truncated, [i["curr_time"] for i in infos]


@pytest.mark.parametrize("index", range(5))
def test_parks_recordings_are_reproduced_from_their_seeds(index):
    recording = reference(f"load_balance_{index}.npz")
    options = json.loads(recording["params"].item())
    del options["policy"]
    obs, rewards, terminated, truncated, time = play(actions=recording["actions"], **options)
    for name, ours in {"obs": obs, "rewards": rewards, "dones": terminated, "time": time}.items():
        np.testing.assert_array_equal(ours, recording[name], err_msg=name)
    assert not any(truncated)


@pytest.mark.parametrize(
    "baseline", ["least_load", "least_load_fast_ties", "lect", "load_plus_service", "size_aware"]
)
@pytest.mark.parametrize("reward", ["park", "per_job"])
def test_baselines_earn_their_recorded_returns(baseline, reward):
    recorded = reference("load_balance_baselines.npz")[baseline][200:300]
    scores = rlplug.evaluate(
        env=NAME, policy=baseline, options={"reward": reward}, seed=200, episodes=100
    )
    assert scores.returns == recorded.tolist()


def test_each_rule_picks_its_own_server():
    options = Options(num_servers=4, service_rates=(0.1, 0.5, 1.0, 2.0))
    obs = np.float32([[0, 0, 90, 260, 100]])
    rules = ("least_load", "least_load_fast_ties", "load_plus_service", "lect")
    assert [getattr(baselines, rule)(options, obs)[0] for rule in rules] == [0, 1, 2, 3]


def test_three_jobs_worked_by_hand():
    # Seed 0 sends sizes 169, 185 and 144 at times 69, 112 and 169. They finish at 407, 777 and 313.
    options = {"num_servers": 2, "service_rates": [0.5, 1.0], "num_stream_jobs": 3}
    obs, rewards, terminated, _, time = play(0, [0, 0, 1], **options)
    assert obs.tolist() == [[0, 0, 169], [295, 0, 185], [238 + 185, 0, 144], [0, 0, 0]]
    assert rewards == (-43, -2 * 57, -(238 + 608 + 144))
    assert (terminated, time) == ((False, False, True), [112, 169, 777])
    _, rewards, terminated, truncated, _ = play(0, [0, 0, 1], reward="per_job", **options)
    assert rewards == (-338, -665, -144)
    assert (any(terminated), truncated) == (False, (False, False, True))


@pytest.mark.parametrize(("size", "rate", "time"), [(110, 0.55, 199), (104, 0.65, 160)])
def test_service_times_are_truncated_float_quotients(size, rate, time):
    fixed_size = {"job_size_pareto_scale": size, "job_size_pareto_shape": 1e9}
    rewards = play(0, [0], num_servers=1, service_rates=[rate], num_stream_jobs=1, **fixed_size)[1]
    assert rewards == (-time,)


@settings(max_examples=40)
@given(
    seed=st.integers(0, 2**32 - 1),
    actions=st.lists(st.integers(0, 2), min_size=1, max_size=40),
    interval=st.sampled_from([0, 2, 50]),
    scale=st.sampled_from([2, 100]),
)
def test_both_rewards_sum_to_minus_the_jobs_time_in_the_system(seed, actions, interval, scale):
    rates, random = [0.35, 0.7, 1.1], np.random.RandomState(seed)
    now, free, spent = 0, [0, 0, 0], 0
    for server in actions:
        size = int((random.pareto(1.5) + 1) * scale)
        now += int(random.exponential(interval))
        free[server] = max(free[server], now) + int(size / rates[server])
        spent += free[server] - now
    options = {"num_servers": 3, "service_rates": rates, "num_stream_jobs": len(actions)}
    options |= {"job_interval": interval, "job_size_pareto_scale": scale}
    for reward in ("park", "per_job"):
        assert sum(play(seed, actions, reward=reward, **options)[1]) == -spent


@pytest.mark.parametrize("reward", ["park", "per_job"])
def test_a_batch_steps_as_single_environments_do(reward):
    options = {"num_stream_jobs": 30, "reward": reward}
    batch = rlplug.make_env(NAME, **options).batch(3)
    for seeds in ((5, 6, 7), (7, 8, 9)):  # the second episode must owe nothing to the first
        actions = np.random.default_rng(seeds).integers(10, size=(30, 3))
        singles = [play(seed, actions[:, row], **options) for row, seed in enumerate(seeds)]
        for row, seed in enumerate(seeds):
            batch.reset(row, seed)
        for step in range(30):
            batch.step(actions[step])
            for row, (obs, *outcomes, _) in enumerate(singles):
                assert batch.seen["obs"][row].tolist() == obs[step + 1].tolist()
                batched = [batch.reward[row], batch.terminated[row], batch.truncated[row]]
                assert batched == [outcome[step] for outcome in outcomes]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("reward", ["park", "per_job"])
def test_it_passes_gymnasiums_checker(reward):
    check_env(rlplug.make_env(NAME, reward=reward), skip_render_check=True)


def test_an_impossible_step_raises():
    env = rlplug.make_env(NAME, num_stream_jobs=1)
    env.reset(seed=0)
    for action in (-1, 10, 0.5):
        with pytest.raises(ValueError, match="is not in Discrete"):
            env.step(action)
    env.step(0)
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step(0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"num_servers": 3}, "service_rates has 10 entries"),
        ({"job_size_pareto_scale": 1}, "a job could take no time"),
        ({"num_jobs": 3}, "Did you mean 'num_stream_jobs'"),
    ],
)
def test_options_that_do_not_fit_are_refused(options, message):
    with pytest.raises(rlplug.UsageError, match=message):
        rlplug.make_env(NAME, **options)
