"""Every operator leaves a feasible tree whose books are right."""

import itertools

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from rlplug_fctp.instance import Instance, generate
from rlplug_fctp.problem import Problem, arc_scores
from rlplug_fctp.search import descent, pricing, tree
from rlplug_fctp.search.operators import LEAST_WORK, OPERATORS, Operator
from tests.plugins.fctp.cases import checked_cost, episode_of, instances, optimum

ACTIONS = st.lists(st.integers(0, OPERATORS - 1), max_size=12)


def level(m, n):
    """Every quantity and cost alike, which makes it as degenerate as can be."""
    return Instance("level", np.full(m, n), np.full(n, m), np.ones((m, n)), np.ones((m, n)))


def recount(nodes, network):
    """The cost of `nodes`, which must be a spanning tree that carries a feasible flow."""
    m, n = len(network.supply), len(network.demand)
    parent = nodes["parent"].astype(int)
    (root,) = np.flatnonzero(parent == np.arange(m + n))
    sizes, above = np.zeros(m + n, int), np.arange(m + n)
    for _ in range(m + n):
        np.add.at(sizes, above := above[above != root], 1)
        above = parent[above]
    assert not len(above), "a cycle"
    sizes[root] = m + n
    assert (nodes["size"] == sizes).all()
    assert (nodes["root"] == root).all()
    assert ((nodes["is_source"] != nodes["is_source"][parent]) | (sizes == m + n)).all()
    source, sink, amount = tree.flows_of(nodes).T
    assert (amount >= 0).all()
    assert (np.bincount(source, amount, m) == network.supply).all()
    assert (np.bincount(sink, amount, n) == network.demand).all()
    assert (np.delete(nodes["unit"], root) == network.unit[sink, source]).all()
    assert (np.delete(nodes["fixed"], root) == network.fixed[sink, source]).all()
    return (amount * network.unit[sink, source] + (amount > 0) * network.fixed[sink, source]).sum()


def all_changes(episode):
    network, nodes = episode.problem.network, episode.state.current
    prices = pricing.blank_prices(len(nodes), network.unit)
    pricing.price(nodes, network.unit, network.fixed, prices, episode.tally)
    return prices.change[:, : len(network.supply)].T


@settings(max_examples=60)
@given(instances(), st.permutations(range(OPERATORS)), ACTIONS, st.sampled_from(["score", "rank"]))
@example(level(1, 1), range(OPERATORS), [], "score")
@example(level(1, 6), range(OPERATORS), [], "score")
@example(level(6, 1), range(OPERATORS), [], "rank")
@example(level(2, 2), range(OPERATORS), [], "score")
@example(level(7, 7), range(OPERATORS), [], "score")
@example(generate("H", 0), range(OPERATORS), [], "score")
def test_every_operator_keeps_a_feasible_tree_and_its_true_cost(instance, each, more, weights):
    episode = episode_of(instance, kick_weights=weights)
    network, state, tally = episode.problem.network, episode.state, episode.tally
    charges, earned = network.fixed.copy(), 0.0
    episode.scramble()
    for action in [*each, *more]:
        work, best = tally["work"], tally["best"]
        earned += episode.step(action)
        assert recount(state.current, network) == pytest.approx(tally["cost"])
        assert recount(state.best, network) == pytest.approx(tally["best"])
        recount(state.stored, network)
        assert tally["best"] <= min(best, tally["cost"] + network.tolerance)
        assert tally["work"] >= work + LEAST_WORK
        assert np.isfinite(episode.obs).all()
    assert (network.fixed == charges).all()
    assert checked_cost(instance, episode.best_plan()) == pytest.approx(tally["best"])
    assert earned == pytest.approx((network.upper - tally["best"]) / network.span, abs=1e-5)


@settings(max_examples=40)
@given(instances(), ACTIONS)
def test_all_prices_at_once_equal_a_recount_after_each_pivot(instance, actions):
    episode = episode_of(instance)
    episode.scramble()
    for action in actions:
        episode.step(action)
    network, nodes, changes = episode.problem.network, episode.state.current, all_changes(episode)
    before = recount(nodes, network)
    for source, sink in list(np.ndindex(changes.shape))[:: 1 + changes.size // 50]:
        after = nodes.copy()
        source_node, sink_node, *costs = descent.arc_between(network, source, sink)
        walked = tree.pivot(after, (np.uint32(source_node), np.uint32(sink_node), *costs))
        change = pytest.approx(recount(after, network) - before, abs=1e-9 * (1 + before))
        assert (changes[source, sink], walked) == (change, change)


@settings(max_examples=25)
@given(instances(), st.sampled_from([Operator.FIRST, Operator.BEST]))
def test_a_descent_ends_where_no_pivot_improves(instance, descend):
    episode = episode_of(instance)
    episode.scramble()
    episode.step(int(descend))
    assert all_changes(episode).min() >= -episode.problem.network.tolerance


@settings(max_examples=30)
@given(instances())
def test_the_lower_bound_is_that_of_the_whole_relaxation(instance):
    assert Problem(instance).lower_bound == pytest.approx(optimum(instance, relaxed=True), abs=1e-6)


def test_a_tie_refunds_both_charges_and_drops_the_dearer_arc():
    fixed = np.array([[1.0, 20], [30, 1]])
    episode = episode_of(Instance("", np.full(2, 50), np.full(2, 50), np.eye(2), fixed))
    nodes, network = episode.state.current, episode.problem.network
    tree.clear(nodes, 2)
    for source, sink, amount in (0, 1, 50), (1, 0, 50), (1, 1, 0):
        arc = np.uint32(source), np.uint32(2 + sink), float(source == sink), fixed[source, sink]
        tree.link(nodes, arc, amount)
    assert tree.pivot(nodes, (np.uint32(0), np.uint32(2), 1.0, 1.0)) == 100 + 2 - 50
    assert sorted(tree.flows_of(nodes).tolist()) == [[0, 0, 50], [0, 1, 0], [1, 1, 50]]
    assert network.upper == 50


def test_the_three_scores_follow_their_definitions():
    made = generate("C", 1, 7, 4)
    s, d, c, f = made.supply, made.demand, made.unit, made.fixed
    g1 = c + f / np.minimum.outer(s, d)
    for i, j in itertools.product(range(7), range(4)):
        g2 = g1[i, j] - max(np.mean(sorted(g1[i])[:5]), np.mean(sorted(g1[:, j])[:5]))
        if s[i] > d[j]:
            rest = min(c[i, k] + f[i, k] / (s[i] - d[j]) for k in range(4) if k != j)
        else:
            rest = min(c[k, j] + f[k, j] / (d[j] - s[i]) for k in range(7) if k != i)
        assert arc_scores(s, d, c, f)[:, i, j] == pytest.approx([g1[i, j], g2, g2 + rest])


def test_solutions_are_stored_and_loaded():
    episode = episode_of(generate("D", 0, 10, 10))
    episode.scramble()

    def cost_after(*actions):
        for action in actions:
            episode.step(int(action))
        return float(episode.tally["cost"])

    stored = cost_after(Operator.KICK, Operator.STORE)
    assert cost_after(Operator.KICK) != stored
    assert cost_after(Operator.LOAD_STORED) == stored
    assert cost_after(Operator.LOAD_BEST) == episode.tally["best"] < stored


def test_rank_weights_favour_good_arcs_more_than_score_weights():
    def share_of_best_tenth(kind):
        network = Problem(generate("H", 0), kind).network
        weights = np.diff(network.odds[0], prepend=0)
        return weights[network.scores[0].argsort()[:500]].sum() / weights.sum()

    assert 0.1 < share_of_best_tenth("score") < 0.12 < 0.5 < share_of_best_tenth("rank")
