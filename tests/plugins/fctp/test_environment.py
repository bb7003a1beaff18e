import random

import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import rlplug
from rlplug_fctp import baselines, card
from rlplug_fctp.search import observation
from rlplug_fctp.search.operators import OPERATORS, Operator
from tests.plugins.fctp.cases import AGARWAL, GLOVER
from tests.support import training

TINY = {"sources": 6, "sinks": 9, "budget": 12_000}


def play(env, seed, **options):
    obs, _ = env.reset(seed=seed, options=options)
    rng, steps, over = random.Random(0), [obs.tolist()], False
    while not over:
        obs, reward, over, truncated, info = env.step(rng.randrange(OPERATORS))
        assert obs in env.observation_space
        assert not truncated
        steps.append((obs.tolist(), reward, info))
    return steps


def test_it_is_a_proper_gymnasium_environment_as_its_card_says():
    env = rlplug.make_env("fctp:sun", **TINY)
    check_env(env, skip_render_check=True)
    shown = f"Box[{env.observation_space.shape[0]}], Discrete({env.action_space.n})"
    assert card.environments["sun"].spaces == shown


def test_a_seed_decides_the_episode():
    env, other = (rlplug.make_env("fctp:sun", **TINY) for _ in range(2))
    first = play(env, 1)
    assert play(other, 2) != first
    assert play(other, 1) == first


def test_an_episode_ends_on_its_budget_even_if_every_action_is_idle():
    env = rlplug.make_env("fctp:sun", **TINY)
    env.reset(seed=0)
    steps = [env.step(int(Operator.STORE)) for _ in range(env.simulator.max_steps)]
    assert [step[2] for step in steps] == [False] * 29 + [True]
    assert steps[14][0][observation.LEFT] == 0.5


def test_the_observation_describes_the_search():
    env = rlplug.make_env("fctp:sun", types="H")
    obs, start = env.reset(seed=0)
    upper, span = start["best_cost"], start["best_cost"] - start["lower_bound"]
    assert obs[0] == pytest.approx(np.arcsinh((upper - start["cost"]) / span))
    assert obs[[1, 3, 5, 6, 77]].tolist() == [0] * 5
    assert not obs[7:75].any()

    rewards = [env.step(action)[1] for action in (8, 20, 20, 23, 4)]
    obs, reward, _, _, info = env.step(0)
    assert obs[1] == pytest.approx(sum(rewards) + reward)
    assert obs[1] == pytest.approx((upper - info["best_cost"]) / span)
    assert obs[1] > 0
    assert 0 < obs[2] < 0.2 < 0.6 < obs[4] < 0.9
    assert (obs[3], obs[77]) == (1, 1)
    assert np.sinh(obs[75]) == pytest.approx((info["cost"] - info["best_cost"]) / span, abs=1e-6)
    assert np.sinh(obs[76]) == pytest.approx((start["cost"] - info["best_cost"]) / span, rel=1e-5)
    assert obs[78] == pytest.approx(span / upper)
    history = {at: obs[at] for at in [*range(7, 75), *range(80, 108)] if obs[at]}
    last_three, shares = {7: 1, 24 + 4: 1, 94 + 6: 1}, {58: 1, 62: 1, 66: 1, 104: 2, 107: 1}
    assert history == pytest.approx(last_three | {at: count / 20 for at, count in shares.items()})


def test_the_classic_set_masks_the_added_operators():
    _, info = rlplug.make_env("fctp:sun", operators="classic", **TINY).reset(seed=0)
    assert info["action_mask"].tolist() == [1] * 17 + [0] * 7


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "set" / "more").mkdir(parents=True)
    (tmp_path / "set" / "one.FCTP").write_text(GLOVER)
    (tmp_path / "set" / "more" / "two.txt").write_text(AGARWAL.replace("60", "70"))
    (tmp_path / "set" / "notes.md").write_text("No instance.")
    return tmp_path / "set"


def test_seeds_take_the_files_of_a_folder_in_turn_unless_one_is_named(folder):
    env = rlplug.make_env(f"fctp:{folder}")
    assert [env.reset(seed=seed)[1]["instance"] for seed in range(3)] == ["two", "one", "two"]
    assert env.reset(seed=0, options={"instance": "ONE.fctp"})[1]["instance"] == "one"
    with pytest.raises(rlplug.UsageError, match="Unknown instance 'three'"):
        env.reset(options={"instance": "three"})
    with pytest.raises(rlplug.UsageError, match="no file or folder"):
        rlplug.make_env(f"fctp:{folder}/missing")


def test_evaluation_can_name_generated_instances():
    def returns(**named):
        found = rlplug.evaluate(env="fctp:sun", policy="cmcs", options=TINY, episodes=2, **named)
        return found.returns

    assert returns(reset_options=[{"instance": "A-0"}, {"instance": "b"}]) == returns()
    assert returns(reset_options=[{"instance": "H-5"}]) != returns()


@pytest.mark.parametrize("algo", ["a2c", "dqn", "ppo"])
def test_a_resumed_run_equals_an_unbroken_one(tmp_path, algo):
    arguments = {"options": TINY, "settings": {"num_envs": 2}, "preset": True}
    whole = training.train(algo, "fctp:sun", tmp_path / "whole", **arguments)
    stop = training.stop_at_step(24)
    training.train(algo, "fctp:sun", tmp_path / "broken", callback=stop, **arguments)
    training.assert_same_run(whole, rlplug.resume(tmp_path / "broken"))


def test_an_episode_is_not_resumed_on_a_file_that_has_changed(folder):
    batch = rlplug.make_env(f"fctp:{folder}").batch(2)
    for index in range(2):
        batch.reset(index, index)
    (folder / "one.FCTP").write_text(GLOVER.replace("60", "61"))
    assert rlplug.make_env(f"fctp:{folder}").batch(2).restore(batch.state_dict()) == [1]


def test_annealing_beats_the_other_baselines_on_equal_work():
    options = {"sources": 20, "sinks": 40, "types": "H", "budget": 600_000}
    found = rlplug.evaluate(
        env="fctp:sun", policy="anneal", options=options, episodes=6, baselines=True
    )
    assert set(found.baselines) == {"random", "irnls", "cmcs"}
    assert all(0 < rival.mean < found.mean for rival in found.baselines.values())


def seen(progress=0.0, above_stored=0.0):
    obs = np.zeros(observation.SIZE)
    obs[[observation.PROGRESS, observation.SPAN]] = progress, 0.1
    obs[[observation.ABOVE_BEST, observation.STORED_ABOVE_BEST]] = np.arcsinh([1 + above_stored, 1])
    return obs


@pytest.mark.parametrize(("above_stored", "stores"), [(-0.1, 30), (0.4, 3), (0.6, 1)])
def test_irnls_keeps_better_results_and_after_eleven_refusals_one_within_5_percent(
    above_stored, stores
):
    obs = seen(above_stored=above_stored)
    search = baselines.irnls(obs, random.Random(0))
    actions = [next(search), *(search.send(obs) for _ in range(89))]
    assert actions[:3] == [Operator.FIRST, Operator.STORE, Operator.RNLS_LONG]
    assert actions.count(Operator.STORE) == stores
    assert actions.index(Operator.LOAD_BEST) == 89


def test_cmcs_judges_each_component_against_the_cost_before_it():
    search = baselines.cmcs(seen(0), random.Random(0))
    shakes = [next(search)]
    for progress in (1, 2, 3, 2.5, 2.5, 2):
        assert search.send(seen()) == Operator.FIRST
        shakes.append(search.send(seen(progress)))
    assert shakes == [2, 7, 6, 6, 7, 2, 6]
