import csv
import tracemalloc

import attrs
import numpy as np
import pytest
from hypothesis import given, settings

from rlplug import UsageError
from rlplug_fctp import formats
from rlplug_fctp.instance import generate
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
