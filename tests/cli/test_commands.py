import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from rlplug.runs import storage
from tests.support.training import assert_same_run, run_command, train
from tests.support.user_envs import WALK

RUN = run_command()
OWN_MODULE = """
import gymnasium
from tests.support.user_envs import Walk
if "Homemade-v0" not in gymnasium.registry:
    gymnasium.register("Homemade-v0", Walk)
"""
LIGHT = """
import sys
from rlplug.cli import main
for command in sys.argv[1:]:
    sys.argv = ["rlplug", *command.split()]
    try:
        main()
    except SystemExit as stop:
        print("exit", stop.code or 0, *{"torch", "numpy", "gymnasium"} & set(sys.modules))
"""


def test_a_run_prints_results_on_stdout_and_all_else_on_stderr(cli):
    code, out, err = cli(f"{run_command(env=WALK)} --env-set chatty=true --out a")
    assert code == 0
    assert out.startswith("Returns on")
    assert "random" in out
    assert "64 steps and 14 updates" in out
    for progress in ("Presets: none", "100%  64 steps", "a word from the environment"):
        assert progress in err
        assert progress not in out
    assert {path.name for path in Path("a").glob("[!.]*")} == {
        *("config.toml", "metrics.jsonl", "summary.json"),
        *("best.safetensors", "last.safetensors", "state"),
    }


def test_resume_takes_a_new_total(cli):
    cli(f"{RUN} --steps 4.8e1 --out a")
    _, out, err = cli("resume a --steps 64")
    assert "Resuming at step 48" in err
    assert "64 steps and 14 updates" in out


def test_the_command_and_the_function_make_the_same_run(cli):
    cli(f"{RUN} --seed 4 --out b")
    assert_same_run("b", train("dqn", "CartPole-v1", "c", seed=4))


def test_eval_prints_one_json_object(cli):
    shown = cli(f"eval --env {WALK} --env-set chatty=true --policy random --episodes 3 --json")
    result = json.loads(shown.out)
    assert result["mean"] == pytest.approx(sum(result["returns"]) / 3)
    assert result["median"] == sorted(result["returns"])[1]


def test_eval_says_when_episodes_were_capped(cli):
    shown = cli("eval --env CliffWalking-v1 --policy random --episodes 2 --max-steps 5")
    assert "2 episodes did not end" in shown.out


def test_a_window_opens_for_a_gymnasium_environment(cli, monkeypatch):
    pytest.importorskip("pygame")
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    monkeypatch.setenv("SDL_AUDIODRIVER", "dummy")
    command = "eval --env CartPole-v1 --policy random --episodes 1 --max-steps 3 --json --render"
    assert json.loads(cli(command).out)["returns"] == [3]


@pytest.mark.filterwarnings("ignore:.*not in the possible render_modes")
@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("run --algo dqn", "needs --algo and --env"),
        (f"{RUN} --algo sacc", "Did you mean 'sac'"),
        (f"{RUN} --algo td3", "td3 takes continuous actions"),
        (f"{RUN} --env Pendulum-v1", "These fit: a2c, ddpg"),
        (f"{RUN} --env CartPol-v1", "Did you mean 'CartPole-v1'"),
        (f"{RUN} --env park:load_balanse", "Did you mean 'load_balance'"),
        (f"{RUN} --env mine:Env-v0", "write gym:mine:Env-v0"),
        (f"{RUN} --with nothing", "Unknown add-on 'nothing'"),
        (f"{RUN} --set gama=0.9", "Did you mean 'gamma'"),
        (f"{RUN} --set learing_rate=0.1", "Did you mean 'lr'"),
        (f"{RUN} --set gamma=1.5", "gamma must be from 0 to 1, not 1.5"),
        (f"{RUN} --set tau=5", "tau must be from 0 to 1"),
        (f"{RUN} --set gamma", "--set takes KEY=VALUE"),
        (f"{RUN} --set networks.qq.lr=1", "Did you mean 'q'"),
        (f"{RUN} --set networks.q.gamma=1", "Unknown network setting 'gamma'"),
        (f"{RUN} --env-set gravty=1", "Unknown environment option 'gravty'"),
        (f"{RUN} --steps 0", "steps must be from 1"),
        (f"{RUN} --seed -1", "seed must be from 0"),
        (f"{RUN} --device abacus", "Cannot use the device 'abacus'"),
        (f"{RUN} --device cuda:99", "Try --device cpu"),
        (f"{RUN} --stop-at 9 --set eval_every=0", "eval_every must not be 0"),
        (f"{RUN} --render --set eval_every=0", "eval_every must not be 0"),
        (f"{RUN} --render --env park:load_balance", "cannot be rendered"),
        (f"{RUN} --render --env {WALK}", "Cannot render"),
        (f"{RUN} --warm-start nowhere", "nowhere is not a run folder"),
        (f"{RUN} --config nowhere.toml", "Cannot read nowhere.toml"),
        (f"{RUN} --out {'long' * 100}", "Cannot create"),
        ("resume nowhere", "nowhere is not a run folder"),
        ("eval nowhere", "nowhere is not a run folder"),
        ("eval --env CartPole-v1", "Name a run folder, or a baseline"),
        ("eval --env park:load_balance --policy least", "Did you mean 'least_load'"),
        ("eval --env CartPole-v1 --policy random --episodes 0", "episodes must be from 1"),
        ("show sacc", "Did you mean 'sac'"),
    ],
    ids=lambda text: text.removeprefix(RUN)[:40],
)
def test_a_usage_error_is_one_line_and_leaves_nothing(cli, workdir, command, message):
    code, out, err = cli(command)
    assert (code, out, err.count("\n")) == (2, "", 1)
    assert err.startswith("Error: ")
    assert message in err
    assert not any(workdir.iterdir())


@pytest.mark.parametrize("steps", ["many", "1.5", "inf", "1,5"])
def test_a_budget_must_be_a_whole_number(cli, steps):
    code, _, err = cli(f"{RUN} --steps {steps}")
    assert code == 2
    assert "--steps" in err


def test_a_folder_with_other_files_is_left_alone(cli, workdir):
    Path("notes.txt").write_text("mine")
    for out in (".", "notes.txt", "notes.txt/run"):
        assert cli(f"{RUN} --out {out}").code == 2
    assert [(path.name, path.read_text()) for path in workdir.iterdir()] == [("notes.txt", "mine")]


def test_a_nan_fails_the_run_and_the_last_checkpoint_survives(cli):
    command = f"{run_command(env=WALK)} --env-set nan_at=50 --set checkpoint_every=20 --out a"
    code, out, err = cli(command)
    assert (code, out) == (1, "")
    assert err.endswith(f"Error: At step 50, environment 0 of {WALK} gave NaN in its reward.\n")
    assert storage.load(Path("a/last.safetensors"))["steps"] == 40
    assert cli(f"eval a --env {WALK} --episodes 1").code == 0


def test_a_signal_ends_with_a_command_that_goes_on(cli, monkeypatch):
    def terminate(self, status):
        if status.steps == 24:
            signal.raise_signal(signal.SIGTERM)

    with monkeypatch.context() as patch:
        patch.setattr("rlplug.cli.progress._Lines.__call__", terminate)
        code, out, err = cli(f"{run_command(env=WALK)} --out a")
    assert (code, out) == (143, "")
    assert cli(err.partition("Saved at step 24. Go on with: rlplug")[2]).code == 0
    assert_same_run("a", train("dqn", WALK, "b"))


def test_a_users_module_is_imported_only_when_named_again(cli):
    env = "gym:homemade:Homemade-v0"
    Path("homemade.py").write_text(OWN_MODULE)
    assert cli(f"{run_command(env=env)} --out a").code == 0
    for command in ("resume a", "eval a", "run --config a/config.toml"):
        del sys.modules["homemade"]
        code, _, err = cli(command)
        assert code == 2
        assert "homemade" not in sys.modules
        assert err.endswith(f"rlplug {command} --env {env}\n")
        assert cli(f"{command} --env {env}").code == 0
    del sys.modules["homemade"]


def test_a_terminal_gets_a_live_display(cli, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    for quality in ("_force_terminal", "is_interactive"):
        monkeypatch.setattr(f"rlplug.cli.terminal.err.{quality}", True)
    code, out, err = cli(f"{run_command(env=WALK)} --env-set chatty=true")
    assert code == 0
    assert "\x1b[2K" in err  # a line is erased and drawn again
    assert "100%  64 steps" in err
    assert "a word" not in out


def test_every_listed_name_can_be_shown(cli):
    names = [row["name"] for rows in json.loads(cli("list --json").out).values() for row in rows]
    assert {"sac", "gym:ID", "park:load_balance"} <= set(names)
    for name in (*names, "gym", "park"):
        assert cli(f"show {name}").out.startswith(name)


def test_questions_and_typos_are_answered_without_heavy_imports(tmp_path):
    questions = ["--help", "--version", "run --help", "list", "show sac", "show park:load_balance"]
    typos = [f"{RUN} --set gama=1", "run --algo sac --env park:load_balance --env-set job=1"]
    command = [sys.executable, "-c", LIGHT, *questions, *typos]
    lines = subprocess.check_output(command, text=True, cwd=tmp_path).splitlines()
    exits = [line for line in lines if line.startswith("exit ")]
    assert exits == ["exit 0"] * len(questions) + ["exit 2"] * len(typos)
