import numpy as np
import pytest
import torch
from gymnasium import spaces

import rlplug
from tests.support.toys import ALGORITHMS, DISCRETE, ON_POLICY, VALUE_BASED, build, counter, train


@pytest.mark.parametrize("algo", ALGORITHMS)
def test_resets_are_neither_learned_from_nor_counted(algo):
    spy = build(algo, num_envs=2, batch_size=64, rollout_steps=12, warmup_steps=20)
    for index, env in enumerate(spy.envs):
        env.length = 2 + index
        env.pay = lambda step, index=index: 1 + index
    spy.advance(24)
    first, second = {(1, 0, 1), (1, 1, 2)}, {(2, 0, 1), (2, 1, 2), (2, 2, 3)}
    assert spy.distinct("reward", "obs", "next_obs") == first | second
    assert spy.run.clock.steps == sum(len(env.played) for env in spy.envs) == 24
    assert sorted(spy.run.collector.recent_returns) == [2] * 6 + [6] * 4


@pytest.mark.parametrize("algo", ["dqn", "ppo"])
def test_normalisers_count_each_step_once_and_returns_stay_raw(algo):
    spy = build(algo, counter(algo, length=2), normalize_obs=True, normalize_reward=True)
    spy.advance(16)
    statistics = spy.run.inputs.parts[0]
    assert (statistics.count.item(), statistics.mean.item()) == (16, 0.5)
    # The discounted returns alternate between 1 and 1.9, which deviate by 0.45.
    assert spy.batches[-1].reward.tolist() == pytest.approx([1 / 0.45] * 8)
    assert set(spy.run.collector.recent_returns) == {2}


@pytest.mark.parametrize("algo", ALGORITHMS)
def test_an_array_that_the_environment_reuses_is_copied(algo):
    array = np.zeros(1, np.float32)

    def overwrite(step):
        array[0] = step
        return array

    spy = build(algo, counter(algo, length=2, observe=overwrite)).advance(12)
    assert spy.distinct("obs", "next_obs") == {(0, 1), (1, 2)}


def masked(algo, mask_at, size, **options):
    return counter(
        algo,
        action_space=spaces.Discrete(size),
        info=lambda step: {"action_mask": mask_at(step)},
        **options,
    )


@pytest.mark.parametrize("algo", DISCRETE)
def test_masks_bind_warm_up_exploration_and_evaluation(algo, tmp_path):
    played = []
    env = masked(algo, lambda step: np.roll([0, 0, 0, 1, 1], step), 5, length=3, played=played)
    exploring = {"epsilon_start": 1.0, "epsilon_final": 1.0} if algo in VALUE_BASED else {}
    result = train(algo, env, tmp_path / "run", eval_every=12, **exploring)
    assert set(played) == {0, 1, 3, 4}
    assert result.evaluation.returns == [3]


@pytest.mark.parametrize("algo", DISCRETE)
def test_one_legal_action_in_a_thousand_and_none_at_the_end_are_harmless(algo):
    env = masked(algo, lambda step: (np.arange(1000) == 7) & (step < 2), 1000, length=2)
    spy = build(algo, env, entropy_weight=0.1).advance(12)
    metrics = spy.run.metrics.means()
    assert spy.distinct("action", "next_obs", "discount") == {(7, 1, 0.9), (7, 2, 0)}
    assert spy.weights().isfinite().all()
    assert all(abs(value) < 100 for value in metrics.values())
    if algo in ("sac", *ON_POLICY):
        assert metrics["entropy"] == 0
    if algo != "ddpg":  # which gives the density of its noise
        assert spy.run.collector.log_prob.tolist() == [0]


@pytest.mark.parametrize("algo", DISCRETE)
@pytest.mark.parametrize("empty_at", [0, 2])
def test_an_empty_mask_in_a_running_episode_is_an_error(algo, empty_at):
    env = masked(algo, lambda step: [step != empty_at] * 2, 2)
    with pytest.raises(rlplug.RunError, match=f"At step {empty_at}, .* no legal action"):
        build(algo, env).advance(8)


def test_a_mask_that_reset_did_not_announce_is_an_error():
    env = counter("dqn", info=lambda step: {"action_mask": [1, 1]} if step else {})
    with pytest.raises(rlplug.RunError, match="'action_mask' after step but not reset"):
        build("dqn", env).advance(1)


@pytest.mark.parametrize("algo", ON_POLICY)
def test_nested_masks_bind_each_part_of_a_multi_discrete_action(algo):
    only = [np.arange(size) == size - 1 for size in (2, 3, 4, 5)]
    mask = (only[0], only[1]), (only[2], only[3])
    actions = spaces.MultiDiscrete([[2, 3], [4, 5]])
    env = counter(algo, action_space=actions, info=lambda step: {"action_mask": mask})
    played = build(algo, env).advance(16).envs[0].played
    assert np.unique(played, axis=0).tolist() == [[[1, 2], [3, 4]]]


@pytest.mark.parametrize("algo", ALGORITHMS)
@pytest.mark.parametrize("field", ["pay", "observe"])
def test_a_number_that_is_not_finite_stops_the_run_and_spares_its_checkpoint(algo, field, tmp_path):
    faults = {
        "pay": (lambda step: np.nan if step == 20 else 1, "NaN in its reward"),
        "observe": (lambda step: [np.inf if step == 20 else 0], "inf in its observation"),
    }
    fault, message = faults[field]
    env = counter(algo, length=100, **{field: fault})
    with pytest.raises(rlplug.RunError, match=f"At step 20, environment 0 of .* gave {message}"):
        train(algo, env, tmp_path / "run", checkpoint_every=16)
    weights = rlplug.load(tmp_path / "run", "last").state_dict()
    assert all(torch.isfinite(weight).all() for weight in weights.values())


def test_large_finite_numbers_are_no_fault():
    env = counter("dqn", observe=lambda step: [1e30])
    assert build("dqn", env).advance(4).run.clock.steps == 4


def test_actions_that_are_not_finite_are_blamed_on_training():
    spy = build("sac", warmup_steps=0)
    next(spy.agent.actor.parameters()).data.fill_(np.nan)
    with pytest.raises(rlplug.RunError, match="Training diverged by step 1"):
        spy.advance(1)
