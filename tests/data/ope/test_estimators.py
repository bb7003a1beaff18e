"""The estimators on tables in place of networks, against numbers worked by hand."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rlplug.data.ope import magic
from rlplug.data.ope.bootstrap import Bootstrap
from rlplug.data.ope.weights import effective_size
from tests.data.ope.problems import estimators

LENGTHS = st.lists(st.integers(1, 30), min_size=1, max_size=8)
SEEDS = st.integers(0, 1000)


@pytest.fixture
def worked():
    """Two states and two actions, in four episodes of which one is short."""
    policy = np.array([[3 / 4, 1 / 4], [1 / 2, 1 / 2]])
    r, q = np.array([[1, 0], [2, 1]]), np.array([[2, 1], [3, 1]])
    state, action = [0, 1, 0, 1, 0, 0, 1], [0, 0, 1, 1, 0, 1, 0]
    logged = [1 / 2, 1 / 4, 1 / 2, 3 / 4, 1 / 2, 1 / 2, 1 / 4]
    return estimators(
        [2, 2, 1, 2],
        [1, 5, 2, 1, 3, 0, 0],
        policy[state, action] / logged,
        gamma=1 / 2,
        r=r[state, action],
        policy_r=(policy * r).sum(1)[state],
        q=q[state, action],
        v=(policy * q).sum(1)[state],
    )


@pytest.mark.parametrize(
    ("name", "raw", "ratio"),
    [
        ("dm", 15 / 14, 5 / 8),
        ("ips", 53 / 21, 53 / 36),
        ("dr", 27 / 14, 9 / 8),
        ("sdr", 11 / 4, 11 / 9),
        ("wdr", 737 / 280, 737 / 630),
        ("magic", 7 / 4, 7 / 9),
    ],
)
def test_the_worked_example_is_exact(worked, name, raw, ratio):
    estimate = Bootstrap(worked, seed=0).estimates()[name]
    assert (estimate.score.value, estimate.ratio.value) == pytest.approx((raw, ratio), abs=1e-9)


def test_magic_takes_the_worked_steps(worked):
    assert worked.step_returns(np.ones((4, 1)))[:, 0] == pytest.approx([7 / 4, 19 / 8, 737 / 280])
    groups = np.array([[1.0, 0], [1, 0], [0, 1], [0, 1]])
    assert worked.step_returns(groups)[-1] == pytest.approx([63 / 20, 19 / 10])
    assert worked.magic.reach == pytest.approx(3.946, abs=1e-3)
    covariance = [[0, 0, 0], [0, 9 / 64, 39 / 448], [0, 39 / 448, 35457 / 78400]]
    assert worked.magic.covariance == pytest.approx(np.array(covariance))


@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
def test_the_blend_charges_the_outer_product_of_the_bias(unit):
    root = magic.square_root(np.diag([4, 2]) * unit**2)
    assert magic.blend(root, np.array([1, 2]) * unit) == pytest.approx([4 / 7, 3 / 7])


def test_magic_leaves_a_model_that_the_logs_contradict():
    reward = np.random.default_rng(0).normal(1, 1, 2000)
    wrong = np.full(2000, 50)
    found = estimators([2] * 1000, reward, np.ones(2000), q=wrong, v=wrong).values()
    assert (found["fqe"], found["magic"]) == pytest.approx((50, 2), abs=0.1)


def test_horizons_are_distinct_and_span_the_model_to_the_whole_episode():
    assert magic.horizons(1).tolist() == [-1, 0]
    assert magic.horizons(50).tolist() == [-1, *range(2, 47, 2), 49]


def test_weights_are_ratios_of_probabilities_of_the_logged_actions():
    found = estimators([2], [1, 1], np.array([1, 0.125]) / 0.5)
    values = found.values()
    ordinary = found._weights.through(2)[0] * values["logged_return"]
    assert (ordinary, values["sdr"], values["wdr"]) == pytest.approx((1, 2.5, 2))


@pytest.mark.parametrize("actions", [(0, 1), (0, 0), (1, 1), (1, 0)])
def test_with_exact_q_every_episode_of_a_chain_gives_the_true_value(actions):
    """The policy takes action 0 and then 1, for rewards 1 and 2."""
    reward, q = np.array([[1, -3], [7, 2]]), np.array([[2, -2], [7, 2]])
    ratio = 2.0 * np.equal(actions, (0, 1))
    found = estimators([2], reward[(0, 1), actions], ratio, 0.5, q=q[(0, 1), actions], v=[2, 2])
    assert [found.values()[name] for name in ("sdr", "wdr")] == pytest.approx([2, 2])


@given(LENGTHS, SEEDS)
def test_the_logging_policy_is_given_its_own_score(lengths, seed):
    reward = np.random.default_rng(seed).normal(size=sum(lengths))
    found = estimators(lengths, reward, np.ones(len(reward)), 0.9).values()
    episodes = np.split(reward, np.cumsum(lengths)[:-1])
    mean_return = np.mean([own @ 0.9 ** np.arange(len(own)) for own in episodes])
    assert found["ips"] == pytest.approx(reward.mean())
    assert (found["sdr"], found["wdr"]) == pytest.approx((mean_return, mean_return))


@given(LENGTHS, SEEDS)
def test_a_resample_gives_what_the_papers_give_on_its_padded_episodes(lengths, seed):
    rng = np.random.default_rng(seed)
    reward, q, v = rng.normal(size=(3, sum(lengths)))
    ratio = rng.choice([0, 0.5, 1, 3], sum(lengths), p=[0.1, 0.3, 0.3, 0.3])
    picks = rng.integers(len(lengths), size=len(lengths))
    counts = np.bincount(picks, minlength=len(lengths))[:, None]
    found = estimators(lengths, reward, ratio, 0.9, q=q, v=v)(1.0 * counts)

    def padded(values, fill=0.0):
        table = np.full((len(lengths), max(lengths)), fill)
        table[np.arange(max(lengths)) < np.c_[lengths]] = values
        return table[picks]

    reward, q, v, ratio = padded(reward), padded(q), padded(v), padded(ratio, 1.0)
    later = 0
    for step in reversed(range(max(lengths))):
        later = v[:, step] + ratio[:, step] * (reward[:, step] + 0.9 * later - q[:, step])
    weight = ratio.cumprod(1)
    weight[:, weight.sum(0) == 0] = 1
    weight /= weight.sum(0)
    before = np.insert(weight[:, :-1], 0, 1 / len(picks), axis=1)
    weighted = (weight * (reward - q) + before * v).sum(0) @ 0.9 ** np.arange(max(lengths))
    assert (found["sdr"][0], found["wdr"][0]) == pytest.approx((later.mean(), weighted))


@pytest.mark.parametrize("ratio", [1e-30, 1e30])
def test_extreme_weights_neither_overflow_nor_vanish(ratio):
    reward = np.repeat([1.0, 0, 0, 0], 1000)
    found = estimators([1000] * 4, reward, ratio * (1 + reward))
    estimates = Bootstrap(found, seed=0, resamples=20).estimates()
    assert estimates["wdr"].score.value == pytest.approx(1000, abs=3)
    assert np.isfinite(
        [(e.score.low, e.score.high, e.score.error) for e in estimates.values()]
    ).all()


def test_one_long_episode_among_many_short_ones_is_not_padded():
    lengths = [1] * 200_000 + [200_000]  # 320 GB as a dense table
    found = estimators(lengths, np.ones(400_000), np.ones(400_000)).values()
    assert found["wdr"] == pytest.approx(400_000 / 200_001)


def test_the_effective_size_counts_equal_weights():
    sizes = [effective_size(np.array(w)) for w in ([2.0, 2, 0], [1.0, 3], [0.0], [1e300, 1e300])]
    assert sizes == pytest.approx([2, 1.6, 0, 2])
