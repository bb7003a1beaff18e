import functools
import json
import math
import types

import attrs
import numpy as np
import pytest
import torch
from gymnasium import spaces

import rlplug
from rlplug import UsageError
from rlplug.runs.ope import Tracker, ope
from rlplug.runs.process import GlobalRandomness
from tests.data.ope.problems import Ladder, dataset, endings
from tests.support import toys, training
from tests.support.user_envs import DOORS, PIXELS, WALK

LADDER = Ladder()


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    observe = functools.partial(np.eye(3, dtype=np.float32).take, axis=0, mode="wrap")
    env = toys.counter("dqn", observation_space=LADDER.spec.observations, observe=observe)
    return training.train("dqn", env, tmp_path_factory.mktemp("ope") / "run").path


def tracking(**settings):
    return types.SimpleNamespace(
        **{"gamma": 1.0, "ope_temperature": None, "ope_metrics": ()} | settings
    )


def random_logs(spec, rows=60):
    spec.observations.seed(0)
    drawn = [spec.observations.sample() for _ in range(rows)]
    seen = spec.blank_seen(rows)
    seen |= {leaf.column: [leaf.pick(obs) for obs in drawn] for leaf in spec.leaves}
    action = spec.actions.start + np.arange(rows) % 3
    return dataset(spec, endings([3] * (rows // 3)), seen, action, action, [1 / 3] * rows)


@pytest.mark.parametrize("options", [{}, {"epsilon": 0.5}, {"temperature": 0.1}])
def test_the_estimate_is_the_true_value_of_the_saved_policy(run, options):
    policy = rlplug.load(run)
    climb = policy(np.eye(3))
    climb = climb + options.get("epsilon", 0) * (0.5 - climb)
    if "temperature" in options:
        q = policy.module.greedy.preferences(policy.module.inputs({"obs": torch.eye(3)}))
        climb = (q / 0.1).softmax(1)[:, 1].double().numpy()
    found = ope(run, LADDER.logs(0.5, 2000), **options)
    wdr = found.reward.estimates["wdr"].score
    assert found.gamma == policy.plan.settings.gamma
    assert wdr.value == pytest.approx(LADDER.value(climb, found.gamma), abs=3 * wdr.error)
    assert wdr.error < 0.2


@pytest.mark.parametrize(("algo", "env"), [("ppo", DOORS), ("qrdqn", PIXELS), ("sac", WALK)])
def test_any_algorithm_and_observation_with_finitely_many_actions_can_be_scored(
    tmp_path, algo, env
):
    policy = rlplug.load(training.train(algo, env, tmp_path / "run").path)
    logs = random_logs(policy.spec)
    found = ope(policy, logs, temperature=1e6).to_table()
    assert json.loads(json.dumps(found, allow_nan=False))["rows"]["effective"] == pytest.approx(60)
    assert [action["name"] for action in found["reward"]["actions"]] == ["-1", "0", "1"]


def test_continuous_actions_are_refused_before_the_logs_are_read(tmp_path):
    run = training.train("td3", toys.counter("td3"), tmp_path / "run").path
    with pytest.raises(UsageError, match="finitely many actions"):
        ope(run, tmp_path / "absent.csv")


@pytest.mark.parametrize(("value", "problem"), [(np.nan, "is missing"), (0, "no probability")])
def test_a_missing_or_zero_propensity_is_refused_with_its_row(run, value, problem):
    logs = LADDER.logs(0.5, 10)
    logs.columns["propensity"][6] = value
    with pytest.raises(UsageError, match=f"logs, row 7, column propensity: .*{problem}"):
        ope(run, logs)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"epsilon": 0.1, "temperature": 1}, "not both"),
        ({"temperature": 0}, "above 0"),
        ({"gamma": 1.5}, "from 0 to 1"),
        ({"metrics": ["efort"]}, "Did you mean 'effort'"),
    ],
)
def test_bad_options_are_refused(run, options, message):
    with pytest.raises(UsageError, match=message):
        ope(run, LADDER.logs(0.5, 10), **options)


def test_logs_of_another_problem_are_refused(run):
    with pytest.raises(UsageError, match="but the policy has"):
        ope(run, Ladder(rungs=4).logs(0.5, 10))


def test_tracking_is_repeatable_and_leaves_the_generators_alone(run):
    tracker = Tracker(LADDER.logs(0.5, 100), tracking(ope_metrics=("effort",)), seed=3)
    policy, before = rlplug.load(run), GlobalRandomness().state_dict()
    with torch.no_grad():
        columns = tracker.estimates(policy)
    np.testing.assert_array_equal(GlobalRandomness().state_dict()["torch"], before["torch"])
    torch.rand(1)
    assert tracker.estimates(policy) == columns
    assert {"ope_wdr", "ope_wdr_ratio", "ope_ess", "ope_effort_magic"} <= columns.keys()
    assert all(type(value) is float and math.isfinite(value) for value in columns.values())


def test_large_logs_are_tracked_on_a_sample_of_whole_episodes(run, monkeypatch):
    monkeypatch.setattr("rlplug.runs.ope._TRACKED_ROWS", 200)
    tracker = Tracker(LADDER.logs(0.5, 500), tracking(ope_temperature=1e9), seed=0)
    columns = tracker.estimates(rlplug.load(run))
    assert (columns["ope_row_ess"], columns["ope_ess"]) == pytest.approx((200, 50))


def test_a_tracker_refuses_what_it_could_not_score():
    logs = LADDER.logs(0.5, 10)
    with pytest.raises(UsageError, match="Unknown metric of logs 'clicks'"):
        Tracker(logs, tracking(ope_metrics=("clicks",)), 0)
    continuous = attrs.evolve(logs, spec=attrs.evolve(logs.spec, actions=spaces.Box(-1, 1)))
    with pytest.raises(UsageError, match="continuous"):
        Tracker(continuous, tracking(), 0)


@pytest.fixture
def recorded(cli):
    """A run, and the logs of a uniformly random policy."""
    assert cli(f"{training.run_command(env=WALK)} --env-set length=2 --out run").code == 0
    assert cli(f"eval run --env {WALK} --epsilon 1 --episodes 1000 --record logs").code == 0


@pytest.mark.usefixtures("recorded")
def test_with_gamma_one_the_estimate_from_a_recording_is_what_eval_scores(cli):
    found = json.loads(cli("ope run --data logs --gamma 1 --epsilon 0.2 --json").out)
    played = json.loads(cli(f"eval run --env {WALK} --epsilon 0.2 --episodes 2000 --json").out)
    assert found["reward"]["estimates"]["wdr"]["score"]["value"] == pytest.approx(
        played["mean"], rel=0.1
    )


@pytest.mark.usefixtures("recorded")
def test_the_command_prints_every_estimator_and_ends_with_the_verdict(cli):
    code, out, _ = cli("ope run --data logs")
    assert code == 0
    for words in ("direct method", "IPS", "doubly robust", "sequential DR", "weighted DR", "MAGIC"):
        assert words in out
    assert "a ratio below 1 is a higher score" in out
    assert "Unreliable" not in out
    assert out.splitlines()[-2].startswith("Verdict on reward")


@pytest.mark.usefixtures("recorded")
def test_a_single_episode_is_marked_as_no_evidence(cli):
    cli(f"eval run --env {WALK} --epsilon 1 --episodes 1 --record one")
    out = cli("ope run --data one").out
    assert "weighted DR *" in out
    assert "cannot support a conclusion" in out
