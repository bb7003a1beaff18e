"""Runs small enough to finish in a blink, and ways to compare them."""

import json
from pathlib import Path

import torch

import rlplug
from rlplug.runs import storage

_COMMON = {
    "hidden": [8],
    "batch_size": 8,
    "num_envs": 1,
    "eval_episodes": 2,
    "eval_every": 32,
    "log_every": 8,
    "checkpoint_every": 0,
    "threads": 1,
    "compile": "off",
}
_REPLAY = {"warmup_steps": 8, "train_every": 4, "updates_per_train": 1, "buffer_size": 1000}
_ROLLOUT = {"rollout_steps": 16, "epochs": 1}


def tiny(algo):
    return _COMMON | (_ROLLOUT if algo in ("ppo", "a2c") else _REPLAY)


def train(algo, env, out, settings=None, **arguments):
    budget = {} if "episodes" in arguments else {"steps": 64}
    arguments = {**budget, "preset": False, **arguments}
    return rlplug.train(algo, env, out=out, settings=tiny(algo) | (settings or {}), **arguments)


def run_command(algo="dqn", env="CartPole-v1"):
    """The same as `train`, for the command line."""
    values = " ".join(f"--set {name}={value}" for name, value in tiny(algo).items())
    return f"run --algo {algo} --env {env} --steps 64 --no-preset {values}"


def stop_at_step(step):
    return lambda row: row["steps"] < step


def weights(run, checkpoint="last"):
    saved = storage.load(Path(run, f"{checkpoint}.safetensors"))["weights"]
    return torch.cat([tensor.flatten().double() for tensor in saved.values()]).tolist()


def log_rows(run):
    """Every log row, less its time."""
    lines = Path(run, "metrics.jsonl").read_text().splitlines()
    return [json.loads(line) | {"seconds": None} for line in lines]


def assert_same_run(one, other):
    assert log_rows(one) == log_rows(other)
    for name in ("last.safetensors", "best.safetensors"):
        assert Path(one, name).read_bytes() == Path(other, name).read_bytes()


def files_in(folder):
    paths = Path(folder).rglob("*")
    return {path: path.read_bytes() for path in paths if path.is_file() and path.name != ".lock"}
