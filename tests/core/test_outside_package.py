import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import rlplug
from tests.support.training import assert_same_run, tiny, train, weights

SOURCE = Path(__file__).parents[1] / "support" / "outside"
SETTINGS = tiny("ppo") | {"eval_episodes": 20, "eval_every": 0}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    target = tmp_path_factory.mktemp("site")
    offline = ["--no-build-isolation", "--no-deps", "--no-index", "--disable-pip-version-check"]
    pip = [sys.executable, "-m", "pip", "install", "--quiet"]
    subprocess.run([*pip, *offline, "--target", target, SOURCE], check=True)
    return target


@pytest.fixture
def installed(site, monkeypatch):
    monkeypatch.syspath_prepend(site)


def test_its_plugins_are_listed(site):
    command = [sys.executable, "-m", "rlplug", "list", "--json"]
    text = subprocess.check_output(command, env=os.environ | {"PYTHONPATH": str(site)})
    theirs = {
        group: [row["name"] for row in rows if row["origin"] == "outside-rl"]
        for group, rows in json.loads(text).items()
    }
    assert theirs == {
        "algorithms": ["reinforce"],
        "environments": ["coins:call"],
        "addons": ["frozen"],
        "readers": [],
    }


def test_its_algorithm_learns_its_environment(installed, tmp_path):
    run = rlplug.train(
        "reinforce", "coins:call", out=tmp_path, settings=SETTINGS, options={"prize": 3}
    )
    assert run.summary["steps"] == 512
    assert run.summary["versions"]["outside-rl"] == "1.0"
    assert run.evaluation.mean == run.evaluation.baselines["peek"].mean == 3
    assert run.evaluation.baselines["random"].mean < 3
    assert rlplug.load(run)([0, 1]).tolist() == [0, 1]


def test_its_addon_takes_settings_under_its_own_name(installed, tmp_path):
    def actor(steps, loss):
        out, settings = tmp_path / f"{loss}{steps}", {"frozen.loss": loss}
        return weights(train("ppo", "coins:call", out, settings, steps=steps, addons=["frozen"]))

    assert actor(16, "actor") == actor(32, "actor") != actor(32, "critic")


def test_an_addons_settings_need_the_addon(installed, tmp_path):
    with pytest.raises(rlplug.UsageError, match="need --with frozen"):
        train("ppo", "coins:call", tmp_path, {"frozen.loss": "actor"})


def test_it_changes_nothing_until_it_is_named(site, tmp_path, monkeypatch):
    before = train("ppo", "CartPole-v1", tmp_path / "before", preset=True)
    monkeypatch.syspath_prepend(site)
    assert_same_run(before, train("ppo", "CartPole-v1", tmp_path / "after", preset=True))
    named = train("ppo", "CartPole-v1", tmp_path / "named", preset=True, addons=["frozen"])
    assert weights(named) != weights(before)


@pytest.mark.parametrize(
    ("name", "words"),
    [("reinforce", "lr=0.03"), ("coins:call", "Looks at the coin"), ("frozen", "frozen.loss")],
)
def test_show_describes_it(installed, cli, name, words):
    assert words in cli(f"show {name}").out
