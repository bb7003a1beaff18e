"""SIGKILL at moments that the run cannot foresee, then resume: the weights match bit for bit."""

import json
import subprocess
import sys
import time

import pytest

import rlplug

SHARED = {"hidden": [8], "eval_episodes": 1, "eval_max_steps": 5, "log_every": 50}
SHARED |= {"eval_every": 500, "checkpoint_every": 130, "lr_final": 0.1}
RUNS = {
    "sac": ("Pendulum-v1", 900, {"batch_size": 16, "warmup_steps": 100, "buffer_size": 300}),
    "ppo": (
        "CartPole-v1",
        3072,
        {"num_envs": 2, "rollout_steps": 48, "batch_size": 32, "epochs": 2},
    ),
}


def kill_when(ready, *arguments):
    command = [sys.executable, "-m", "rlplug", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while not ready() and process.poll() is None:
            time.sleep(0.0005)
        process.kill()
    assert process.returncode in (0, -9)


def logged_rows(folder):
    metrics = folder / "metrics.jsonl"
    return metrics.read_bytes().count(b"\n") if metrics.exists() else 0


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("mode", ["on", "off"])
@pytest.mark.parametrize("algo", RUNS)
def test_a_killed_run_resumes_to_the_weights_of_an_unbroken_one(tmp_path, algo, mode, threads):
    env, steps, own = RUNS[algo]
    settings = SHARED | own | {"compile": mode, "threads": threads}
    whole = rlplug.train(
        algo, env, steps=steps, out=tmp_path / "whole", settings=settings, preset=False
    )
    assert whole.summary["compiled"] == (mode == "on")

    broken = tmp_path / "broken"

    def saving_late():
        return logged_rows(broken) >= 8 and (broken / "state" / ".drafts").exists()

    start = ["run", "--config", whole.path / "config.toml", "--out", broken]
    kill_when(lambda: logged_rows(broken) >= 4, *start)
    assert not (broken / "summary.json").exists()
    kill_when(saving_late, "resume", broken)
    resumed = rlplug.resume(broken)

    for name in ("last.safetensors", "best.safetensors"):
        assert (broken / name).read_bytes() == (whole.path / name).read_bytes()
    timeless = [[row | {"seconds": 0} for row in run.metrics] for run in (whole, resumed)]
    assert timeless[0] == timeless[1]
    assert json.loads((broken / "summary.json").read_text())["compiled"] == (mode == "on")


def test_a_run_killed_before_its_first_checkpoint_resumes_from_the_start(tmp_path):
    env, steps, own = RUNS["ppo"]
    whole = rlplug.train("ppo", env, steps=steps, out=tmp_path / "whole", settings=SHARED | own)
    broken = tmp_path / "broken"
    start = ["run", "--config", whole.path / "config.toml", "--out", broken]
    kill_when((broken / "config.toml").exists, *start)
    rlplug.resume(broken)
    assert (broken / "last.safetensors").read_bytes() == (
        whole.path / "last.safetensors"
    ).read_bytes()
