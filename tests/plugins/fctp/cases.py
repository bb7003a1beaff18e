"""Instances for the tests, and checks that share no code with the search."""

import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import strategies as st
from scipy import optimize, sparse

from rlplug_fctp.episode import Episode
from rlplug_fctp.instance import Instance
from rlplug_fctp.problem import Problem
from rlplug_fctp.search import observation

_DATA = Path(os.environ.get("RLPLUG_REFERENCE_DATA", Path(__file__).parents[4] / "shared"))
PUBLISHED = _DATA / "fctp"
needs_published = pytest.mark.skipif(not PUBLISHED.is_dir(), reason="no reference data")

# Its optimum ships 10 from source 0 to sink 0, and the rest from source 1.
SMALL = Instance(
    "small",
    np.array([10, 20]),
    np.array([10, 5, 15]),
    np.array([[1.0, 2, 3], [4, 5, 6]]),
    np.array([[10.0, 20, 30], [40, 50, 60]]),
)
SMALL_PLAN, SMALL_COST = [[0, 0, 10], [1, 1, 5], [1, 2, 15]], 245
GLOVER = "2 3\n10 20\n10 5 15\n1 2 3\n4 5 6\n10 20 30\n40 50 60\n"
AGARWAL = "2 3\n10 20\n10 5 15\n10 20 30\n40 50 60\n1 2 3\n4 5 6\n"
ROBERTI = "2\n3\n10\n20\n10\n5\n15\n0 0 1 10\n0 1 2 20\n0 2 3 30\n1 0 4 40\n1 1 5 50\n1 2 6 60\n"


@st.composite
def instances(draw, sides=(1, 2, 3, 5, 8, 35)):
    """Small quantities make ties common. Some have zeros, a surplus or forbidden arcs."""
    m, n = draw(st.sampled_from(sides)), draw(st.sampled_from(sides))
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    plan = rng.integers(0, draw(st.sampled_from([2, 4, 1000])), (m, n))
    plan *= rng.random((m, n)) < 3 / min(m, n)
    surplus = rng.integers(0, 3, m) * draw(st.booleans())
    unit = rng.integers(0, draw(st.sampled_from([1, 2, 9])), (m, n)).astype(float)
    fixed = rng.integers(0, draw(st.sampled_from([1, 3, 500])), (m, n)).astype(float)
    if draw(st.booleans()):
        unit, fixed = unit * rng.random((m, n)), fixed * rng.random((m, n))
    if draw(st.booleans()):
        fixed[(plan == 0) & (rng.random((m, n)) < 0.5)] = np.inf
    return Instance("drawn", plan.sum(1) + surplus, plan.sum(0), unit, fixed)


def episode_of(instance, seed=0, budget=10**6, kick_weights="score"):
    obs = np.zeros(observation.SIZE, np.float32)
    return Episode(Problem(instance, kick_weights), seed, budget, obs)


def checked_cost(instance, flows):
    """The cost of a plan that must be feasible."""
    shipped = np.zeros(instance.unit.shape, int)
    for source, sink, amount in flows:
        assert amount > 0
        assert shipped[source, sink] == 0
        shipped[source, sink] = amount
    assert (shipped.sum(0) == instance.demand).all()
    assert (shipped.sum(1) <= instance.supply).all()
    cost = (shipped * instance.unit).sum() + instance.fixed[shipped > 0].sum()
    assert np.isfinite(cost)
    return cost


def optimum(instance, relaxed=False):
    """By HiGHS, on the textbook model."""
    m, n = instance.unit.shape
    allowed = np.isfinite(instance.fixed).ravel()
    most = np.minimum.outer(instance.supply, instance.demand).ravel() * allowed
    out, into = sparse.kron(sparse.eye(m), np.ones((1, n))), sparse.hstack([sparse.eye(n)] * m)
    rows = sparse.bmat([[out, None], [into, None], [sparse.eye(m * n), -sparse.diags(1.0 * most)]])
    low = np.r_[np.zeros(m), instance.demand, np.full(m * n, -np.inf)]
    high = np.r_[instance.supply, instance.demand, np.zeros(m * n)]
    return optimize.milp(
        np.r_[instance.unit.ravel(), np.where(allowed, instance.fixed.ravel(), 0)],
        constraints=optimize.LinearConstraint(rows, low, high),
        integrality=np.repeat([0, not relaxed], m * n),
        bounds=optimize.Bounds(0, np.repeat([np.inf, 1], m * n)),
        options={"mip_rel_gap": 0},
    ).fun


def step_clock():
    """A clock that goes by the number of looks at it, so that a timed search repeats exactly."""
    looks = iter(range(10**9))
    return lambda: next(looks) / 2000
