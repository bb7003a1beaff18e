import collections

import numpy as np
import pytest

from rlplug.data.ope.bootstrap import Bootstrap
from rlplug.data.ope.estimators import PER_ROW
from tests.data.ope.problems import Ladder, estimators


def on_policy(reward, length=1, seed=0):
    lengths = [length] * (len(reward) // length)
    return Bootstrap(estimators(lengths, reward, np.ones(len(reward))), seed)


def test_intervals_cover_the_true_value_nine_times_in_ten_though_the_model_is_wrong():
    ladder, covered, trials = Ladder(length=3), collections.Counter(), 200
    policy = ladder.table(0.8)
    pay, q = ladder.pay + 0.2, ladder.q(0.5)
    for seed in range(trials):
        logs = ladder.logs(0.5, 300, seed).columns
        rung, action, step = logs["obs"].argmax(1), logs["action"], np.arange(900) % 3
        found = estimators(
            [3] * 300,
            logs["reward"],
            policy[rung, action] / logs["propensity"],
            r=pay[rung, action],
            policy_r=(pay * policy).sum(1)[rung],
            q=q[step, rung, action],
            v=(q * policy).sum(2)[step, rung],
        )
        for name, estimate in Bootstrap(found, seed, 200).estimates().items():
            true = ladder.reward_per_row(0.8, 0.5) if name in PER_ROW else ladder.value(0.8)
            covered[name] += estimate.score.low <= true <= estimate.score.high
    assert len(covered) == 7
    for name, count in covered.items():
        assert 0.84 <= count / trials <= 0.97, name


def test_whole_episodes_are_resampled_at_full_size():
    returns = np.random.default_rng(0).normal(size=400)
    estimates = on_policy(np.repeat(returns, 5), length=5).estimates()
    assert estimates["ips"].score.error == pytest.approx(returns.std() / 20, rel=0.1)
    assert estimates["wdr"].score.error == pytest.approx(5 * returns.std() / 20, rel=0.1)


def test_the_difference_is_paired():
    wdr = on_policy(np.random.default_rng(0).normal(size=100)).estimates()["wdr"]
    assert wdr.score.high - wdr.score.low > 0.2
    assert (wdr.difference.low, wdr.difference.high) == pytest.approx((0, 0), abs=1e-9)


def test_the_seed_decides_the_intervals():
    first, again, other = (on_policy(np.arange(20), seed=seed).estimates() for seed in (1, 1, 2))
    assert first == again != other


@pytest.mark.parametrize("reward", [[0] * 10, [1e-8] * 10, [1, -1] * 5 + [0.5]])
def test_a_ratio_to_a_score_near_zero_is_undefined(reward):
    assert {estimate.ratio for estimate in on_policy(reward).estimates().values()} == {None}


def test_a_gain_on_negative_rewards_has_a_ratio_below_one_and_a_positive_difference():
    wdr = Bootstrap(estimators([1] * 100, [-1, -3] * 50, [2, 0] * 50), 0).estimates()["wdr"]
    assert (wdr.ratio.value, wdr.difference.value) == pytest.approx((0.5, 1))


def test_one_episode_gives_no_interval_and_three_give_no_magic():
    assert on_policy([3]).estimates()["wdr"].score.low is None
    assert "magic" not in on_policy([1, 2, 3]).estimates()
