"""The plugins and commands in the manual work as they are written there."""

import re
import types
from pathlib import Path

import pytest

import rlplug
from rlplug_core import registry

DOCS = Path(__file__).parents[1] / "docs"
MANUAL = (DOCS / "plugins.md").read_text()
SMALL = {"hidden": [8], "warmup_steps": 20, "batch_size": 8, "eval_every": 0, "eval_episodes": 1}


def example(name):
    module = types.ModuleType(name)
    exec(re.search(rf"```python\n# {name}.py\n(.*?)```", MANUAL, re.DOTALL)[1], vars(module))
    return module


@pytest.mark.parametrize("name", ["rlplug_rmsprop", "rlplug_tweaks"])
def test_each_addon_changes_what_sac_learns(tmp_path, name):
    def last_loss(out, addons):
        run = rlplug.train("sac", "Pendulum-v1", steps=40, out=out, settings=SMALL, addons=addons)
        return run.metrics[-1]["critic_loss"]

    assert last_loss(tmp_path / "with", [example(name)]) != last_loss(tmp_path / "plain", [])


def test_the_reader_feeds_an_offline_run(tmp_path, install):
    source = re.search(r"```python\n# rlplug_bandit.py\n(.*?)```", MANUAL, re.DOTALL)[1]
    install("rlplug-bandit", "readers", "bandit", source)
    (tmp_path / "logs").write_text("0.5 0 1\n0.5 1 5\n" * 5)
    asked = {"data": tmp_path / "logs", "data_options": {"format": "bandit"}}
    run = rlplug.train(
        "dqn", steps=100, out=tmp_path / "run", settings=SMALL | {"lr": 0.05}, **asked
    )
    assert rlplug.load(run)([0.5]) == 1


def test_the_algorithm_trains_on_the_family(tmp_path, monkeypatch):
    modules = {"q": example("rlplug_q"), "poles": example("rlplug_poles")}

    def find(group, name, packages=()):
        return registry.Plugin(name, "rlplug", group.card_for(modules[name]))

    monkeypatch.setattr(registry.Group, "find", find)
    monkeypatch.setattr(registry.Group, "names", lambda _: set(modules))
    settings = SMALL | {"prioritized": True, "temperature": 1}
    run = rlplug.train("q", "poles:0.8", steps=40, out=tmp_path, settings=settings)
    assert run.summary["updates"] == 20
    assert rlplug.load(run)([0, 0, 0, 0]) in (0, 1)


def test_the_walk_through_on_data_runs_at_a_smaller_size(cli):
    script = re.search(r"```sh\n(.*?)```", (DOCS / "data.md").read_text(), re.DOTALL)[1]
    cluster = re.search(r'cluster="(.*?)"', script, re.DOTALL)[1]
    script = re.sub(r"(--episodes|--steps) \d+", r"\1 300", script.replace("\\\n", ""))
    commands = re.findall(r"^rlplug (.*)", script, re.MULTILINE)
    outcomes = [cli(command.replace("$cluster", cluster)) for command in commands]
    assert [outcome.code for outcome in outcomes] == [0] * 5
    assert "weighted DR" in outcomes[3].out
    assert "least_load" in outcomes[4].out
