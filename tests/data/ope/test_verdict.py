import numpy as np
import pytest

from rlplug.data.ope.bootstrap import Bootstrap
from rlplug.data.ope.verdict import judge, overlaps
from tests.data.ope.problems import estimators


def verdict(reward, ratio, length=1, gamma=1.0, resamples=200, **predicted):
    found = estimators([length] * (len(reward) // length), reward, ratio, gamma, **predicted)
    _, episodes = overlaps(found.episodes, found._weights, gamma)
    return judge(Bootstrap(found, 0, resamples), episodes)


def choices(rows, share=0.5, seed=0):
    """Where the logs did as the policy would, and the ratios that follow."""
    agrees = np.random.default_rng(seed).random(rows) < share
    return agrees, agrees / share


@pytest.mark.parametrize("offset", [5, 0, -5])
@pytest.mark.parametrize(("gain", "outcome"), [(1, "better"), (-1, "worse"), (0, "inconclusive")])
def test_the_verdict_follows_the_gain_whatever_the_sign_of_the_rewards(gain, outcome, offset):
    agrees, ratio = choices(1000)
    reward = offset + gain * agrees + np.random.default_rng(1).normal(size=1000)
    level = np.full(1000, offset)
    found = verdict(reward, ratio, q=level, v=level)
    assert found.outcome == outcome
    assert ("covers no difference" in found.reasons[0]) == (not gain)


@pytest.mark.parametrize(
    ("rows", "length", "support", "reason"),
    [
        (40, 1, 1, "too few episodes: 40"),
        (10_000, 20, 1, "effective sample size"),
        (10_000, 1, 0.9, "mean weight of the rows is 0.89"),
        (10_000, 1, 1.2, "propensities are wrong"),
    ],
)
def test_a_large_gain_on_thin_logs_is_no_conclusion(rows, length, support, reason):
    agrees, ratio = choices(rows)
    found = verdict(100.0 * agrees, support * ratio, length)
    assert found.outcome == "inconclusive"
    assert reason in " ".join(found.reasons)


def test_a_rare_action_that_the_logs_never_take_shows_in_the_weight_of_episodes():
    agrees, _ = choices(20_000, 0.995)
    found = verdict(1.0 * agrees, 1.0 * agrees, length=40)
    assert found.outcome == "inconclusive"
    assert "mean weight of the episodes" in found.reasons[0]


def test_steps_that_the_discount_erases_raise_no_doubt():
    agrees, ratio = choices(20_000)
    assert verdict(1.0 * agrees, ratio, length=20, gamma=0.2).outcome == "better"


def test_rare_large_costs_that_the_policy_happened_to_miss_do_not_make_it_better():
    outcomes = []
    for seed in range(60):
        cost = 1 + np.random.default_rng([seed, 1]).pareto(1.5, 1000)
        level = np.full(1000, -cost.mean())
        outcomes.append(verdict(-cost, choices(1000, 0.07, seed)[1], q=level, v=level).outcome)
    assert set(outcomes) == {"inconclusive"}


def test_rounding_is_no_difference():
    ones = np.ones(100)
    assert verdict(ones, ones, q=ones, v=ones + 1e-7).outcome == "inconclusive"
