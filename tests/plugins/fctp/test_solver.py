import csv
import tracemalloc

import attrs
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rlplug import UsageError
from rlplug_fctp import formats
from rlplug_fctp.instance import Instance, generate
from rlplug_fctp.search.operators import OPERATORS
from rlplug_fctp.solver import Solver
from tests.plugins.fctp import cases
from tests.plugins.fctp.cases import SMALL, checked_cost, instances, optimum, step_clock


def solve(instance, steps, **arguments):
    return Solver().solve(instance, steps / 1000, clock=step_clock(), **arguments)


@settings(max_examples=40)
@given(instances(sides=(1, 2, 4, 6)))
def test_small_instances_are_solved_to_their_optimum(instance):
    solution = solve(instance, 400)
    assert checked_cost(instance, solution.flows) == pytest.approx(solution.cost)
    assert solution.lower_bound <= solution.cost == pytest.approx(optimum(instance), abs=1e-5)


@cases.needs_published
def test_published_optima_are_found():
    with (cases.PUBLISHED / "best_known.csv").open() as file:
        proven = [row for row in csv.DictReader(file) if row["proven_optimum"]]
    assert len(proven) == 7
    for row in proven:
        instance = formats.read(cases.PUBLISHED / "glover" / f"{row['instance']}.FCTP")
        assert solve(instance, 4000).cost == float(row["proven_optimum"])


@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_the_unit_of_cost_does_not_matter(scale):
    made = generate("F", 0, 6, 8)
    plain = solve(made, 300)
    scaled = solve(attrs.evolve(made, unit=made.unit * scale, fixed=made.fixed * scale), 300)
    assert scaled.cost / scale == pytest.approx(plain.cost)
    assert scaled.lower_bound / scale == pytest.approx(plain.lower_bound)


def test_prohibitive_costs_act_as_forbidden_arcs():
    made = generate("F", 0, 6, 8)
    barred = np.eye(6, 8, dtype=bool)
    dear = solve(attrs.evolve(made, unit=np.where(barred, 1e15, made.unit)), 300)
    forbidden = attrs.evolve(made, fixed=np.where(barred, np.inf, made.fixed))
    assert dear.cost == pytest.approx(optimum(forbidden))


@pytest.mark.parametrize("matrix", ["unit", "fixed"])
@pytest.mark.parametrize("prohibitive", [1e6, 1e9, 1e12, 1e15])
def test_the_bound_holds_when_most_costs_are_prohibitive(matrix, prohibitive):
    made = generate("D", 0, 12, 15)
    allowed = np.random.default_rng(0).random((12, 15)) < 0.15
    source, sink, _ = solve(made, 1).flows.T
    allowed[source, sink] = True
    dear = attrs.evolve(made, **{matrix: np.where(allowed, getattr(made, matrix), prohibitive)})
    forbidden = attrs.evolve(made, fixed=np.where(allowed, made.fixed, np.inf))
    solution = solve(dear, 300)
    assert solution.lower_bound == pytest.approx(optimum(forbidden, relaxed=True))
    assert solution.cost == pytest.approx(optimum(forbidden))


@settings(max_examples=60)
@given(st.integers(0, 2**32))
def test_no_plan_beats_the_bound_however_widely_the_numbers_range(seed):
    rng = np.random.default_rng(seed)
    supply, demand = (10 ** rng.uniform(0, 8, (2, 6))).astype(int)
    supply[0] = max(supply[0], demand.sum())
    instance = Instance("wide", supply, demand, *10 ** rng.uniform(-3, 15, (2, 6, 6)))
    episode = cases.episode_of(instance)
    for action in range(OPERATORS):
        episode.step(action)
    assert episode.problem.lower_bound <= checked_cost(instance, episode.best_plan()) * (1 + 1e-9)


@pytest.mark.parametrize("allowed", [[[1, 1, 1], [1, 1, 0]], [[0, 0, 0], [0, 0, 0]]])
def test_an_instance_with_no_plan_is_refused(allowed):
    with pytest.raises(UsageError, match=r"Cannot solve small\. No plan can meet every demand"):
        solve(attrs.evolve(SMALL, fixed=np.where(allowed, SMALL.fixed, np.inf)), 1)


def test_a_plan_that_meets_the_bound_ends_the_search():
    solution = solve(generate("H", 0, 1, 5), 1000, watch=lambda *_: pytest.fail("It searched."))
    assert solution.cost == pytest.approx(solution.lower_bound)


def test_memory_is_proportional_to_the_arcs():
    solve(SMALL, 1)
    large = generate("H", 0, 200, 400)
    tracemalloc.start()
    solution = solve(large, 30)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert checked_cost(large, solution.flows) == solution.cost
    assert peak < 300 * large.unit.size
