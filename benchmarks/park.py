"""Print the tables of docs/park.md: `python -m benchmarks.park speeds|scores [SIMULATOR]...`

Rows on real traces need `--data`, a folder with abr/train/, abr/test/, abr/video_sizes.npy,
cache/webcachesim_test.tr and spark/tpch.npz. Finished runs are kept in `--out` and reused.
"""

import argparse
import json
import os
import shutil
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

import rlplug

Options = dict[str, object]  # a Path is one within --data

TPCH = Path("spark/tpch.npz")
REQUESTS = Path("cache/webcachesim_test.tr")
ABR_TEST = {"eval_traces": Path("abr/test"), "video_sizes": Path("abr/video_sizes.npy")}
SPEEDS: list[tuple[str, Options]] = [
    ("abr_sim", {}),
    ("cache", {}),
    ("load_balance", {}),
    ("region_assignment", {}),
    ("simple_queue", {}),
    ("switch_scheduling", {}),
    ("spark_sim", {}),
    ("spark_sim", {"traces": TPCH}),
]


@dataclass(frozen=True)
class Row:
    name: str
    trained_on: str = "synthetic"
    judged_on: str = "synthetic"
    training: Options = field(default_factory=dict)
    judging: Options = field(default_factory=dict)
    episodes: int = 100
    first_seed: int = 0  # of training


ROWS = [
    Row("abr_sim"),
    Row("abr_sim", judged_on="Pensieve test", judging=ABR_TEST),
    Row("abr_sim", "Pensieve train", "Pensieve test", {"traces": Path("abr/train"), **ABR_TEST}),
    Row("cache", first_seed=3),  # seeds 0 to 2 informed its preset
    Row(
        "cache",
        judged_on="webcachesim",
        judging={"eval_traces": REQUESTS},
        episodes=1,
        first_seed=3,
    ),
    Row("region_assignment"),
    Row("simple_queue", "n10", "n10", {"sq_num_servers": 10, "sq_free_up_prob": 0.06}, {}, 500),
    Row("spark_sim"),
    Row("spark_sim", judged_on="TPC-H", judging={"eval_traces": TPCH}),
    Row("switch_scheduling", "defaults", "defaults"),
]


def located(options: Options, data: Path | None) -> Options | None:
    """None if they need data that was not given."""
    if data is None:
        return None if any(isinstance(value, Path) for value in options.values()) else options
    return {k: str(data / v) if isinstance(v, Path) else v for k, v in options.items()}


def legal_actions(random: np.random.Generator, simulator) -> np.ndarray:
    if "mask" not in simulator.seen:
        return random.integers(simulator.spec.action_size, size=simulator.count)
    return np.array([random.choice(mask.nonzero()[0]) for mask in simulator.seen["mask"]])


def batched_rate(env, count: int, steps: int) -> float:
    """Steps in a CPU second under random actions. Resets count; choosing the actions does not."""
    batch, random, seconds, ended = env.batch(count), np.random.default_rng(0), 0.0, range(count)
    for step in range(steps):
        began = time.process_time()
        for index in ended:
            batch.reset(index, step * count + index)
        seconds += time.process_time() - began
        actions = legal_actions(random, batch)
        began = time.process_time()
        batch.step(actions)
        ended = (batch.terminated | batch.truncated).nonzero()[0].tolist()
        seconds += time.process_time() - began
    return count * steps / seconds


def single_rate(env, steps: int) -> float:
    random, seconds, over = np.random.default_rng(0), 0.0, True
    for step in range(steps):
        began = time.process_time()
        if over:
            env.reset(seed=step)
        seconds += time.process_time() - began
        action = legal_actions(random, env.simulator)[0]
        began = time.process_time()
        over = any(env.step(action)[2:4])
        seconds += time.process_time() - began
    return steps / seconds


def reading_seconds(lines: int) -> float:
    random = np.random.default_rng(0)
    rows = [np.arange(lines), random.zipf(1.2, lines), random.integers(1, 100, lines)]
    with tempfile.TemporaryDirectory() as folder:
        np.savetxt(path := Path(folder, "trace"), np.column_stack(rows), "%d")
        began = time.process_time()
        rlplug.make_env("park:cache", cache_trace=path)
        return time.process_time() - began


def print_speeds(names: list[str], data: Path | None) -> None:
    print("| Simulator | Batched | One Gymnasium environment |\n|---|---|---|")
    for name, options in SPEEDS:
        if (not names or name in names) and (given := located(options, data)) is not None:
            env = rlplug.make_env(f"park:{name}", **given)
            single_rate(env, 2)  # compiles
            batched = batched_rate(env, 16 if name == "spark_sim" else 256, 10_000)
            label = "".join(f", `{key}={value}`" for key, value in options.items())
            print(f"| `{name}`{label} | {batched:,.0f} | {single_rate(env, 10_000):,.0f} |")
    for lines in (100_000, 1_000_000):
        print(f"Reading a cache trace of {lines:,} lines: {reading_seconds(lines):.2f} s")


def cpu_seconds() -> float:
    return sum(os.times()[:4])  # the compiler's processes included


def trained(row: Row, options: Options, seed: int, out: Path) -> Path:
    folder = out / f"{row.name}-{row.trained_on.replace(' ', '-')}-{seed}"
    if not (record := folder / "cpu.json").exists():
        shutil.rmtree(folder, ignore_errors=True)  # an interrupted run could not be timed
        began = cpu_seconds()
        rlplug.train("ppo", f"park:{row.name}", seed=seed, options=options, out=folder)
        record.write_text(json.dumps(cpu_seconds() - began))
    return folder


def print_scores(row: Row, count: int, data: Path | None, out: Path) -> None:
    training, judging = located(row.training, data), located(row.judging, data)
    if training is None or judging is None:
        return
    folders = [trained(row, training, row.first_seed + at, out) for at in range(count)]
    asked = {"options": judging, "episodes": row.episodes}
    runs = [rlplug.evaluate(run, baselines=run == folders[0], **asked) for run in folders]
    rivals = dict(runs[0].baselines)
    if row.name == "spark_sim":  # Park's random policy draws among all stages, not among jobs
        asked["options"] = judging | {"rows": "stages"}
        rivals["random"] = rlplug.evaluate(env="park:spark_sim", policy="random", **asked)

    def each(values, form=",.1f"):
        return " / ".join(format(value, form) for value in values)

    seconds = each((json.loads((run / "cpu.json").read_text()) for run in folders), ".0f")
    print(f"\n{row.name}, trained on {row.trained_on} ({seconds} CPU s), on {row.judged_on}:\n")
    print("| Policy | Mean | Median | `ppo` wins |\n|---|---|---|---|")
    print(f"| `ppo` | {each(r.mean for r in runs)} | {each(r.median for r in runs)} | |")
    for name, rival in rivals.items():
        wins = each((run.wins_over(rival) for run in runs), ".0%")
        print(f"| `{name}` | {rival.mean:,.1f} | {rival.median:,.1f} | {wins} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=["speeds", "scores"])
    parser.add_argument("names", nargs="*", metavar="SIMULATOR")
    parser.add_argument("--data", type=Path)
    parser.add_argument("--seeds", type=int, default=3, help="how many training seeds")
    parser.add_argument("--out", type=Path, default=Path("runs/park"))
    asked = parser.parse_intermixed_args()
    if asked.table == "speeds":
        print_speeds(asked.names, asked.data)
    else:
        for row in ROWS:
            if not asked.names or row.name in asked.names:
                print_scores(row, asked.seeds, asked.data, asked.out)
