"""Time rlplug's command line beside Stable-Baselines3 and SBX. Prints the tables of the docs.

Run it on a quiet machine, with `make bench`. Contestants take turns, and the median counts.
"""

import argparse
import collections
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from workloads import WORKLOADS, Workload

RLPLUG = str(Path(sys.executable).with_name("rlplug"))
COLUMNS = {"stable_baselines3": "SB3", "sb3_contrib": "SB3", "sbx": "SBX"}


def command_for(workload: Workload, out: Path) -> list[str]:
    """Logging and checkpoints stay on. Periodic evaluation is off, as it is for the peers."""
    settings = {**workload.settings, "normalize_obs": False, "compile": "on"}
    settings |= {"eval_every": 0, "eval_episodes": 1}
    command = [RLPLUG, "run", "--algo", workload.algo, "--env", workload.env, "--no-preset"]
    command += ["--steps", str(workload.warmup + workload.steps), "--out", str(out)]
    return command + [f"--set={name}={json.dumps(value)}" for name, value in settings.items()]


def time_rlplug(workload: Workload) -> float:
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(command_for(workload, Path(folder)), check=True, capture_output=True)
        summary = json.loads(Path(folder, "summary.json").read_text())
        rows = map(json.loads, Path(folder, "metrics.jsonl").read_text().splitlines())
        first = next(row for row in rows if row["steps"] >= workload.warmup)
    if not summary["compiled"]:
        sys.exit("rlplug ran eagerly. Is a C++ compiler installed?")
    return (summary["steps"] - first["steps"]) / (summary["seconds"] - first["seconds"])


def time_peer(python: str, library: str, name: str) -> float:
    command = [python, str(Path(__file__).with_name("peer.py")), library, name]
    return float(subprocess.run(command, check=True, capture_output=True).stdout.split()[-1])


def throughput(names: list[str], python: str, repeats: int) -> None:
    print("| Workload | SB3 | SBX | rlplug | Over the faster |\n|---|---:|---:|---:|---:|")
    for name in names:
        workload, rates = WORKLOADS[name], collections.defaultdict(list)
        for _ in range(repeats):
            rates["rlplug"].append(time_rlplug(workload))
            for peer in workload.peers:
                rates[COLUMNS[peer]].append(time_peer(python, peer, name))
        print(name, dict(rates), file=sys.stderr)
        median = {contestant: statistics.median(found) for contestant, found in rates.items()}
        cells = [f"{median[c]:,.0f}" if c in median else "" for c in ("SB3", "SBX", "rlplug")]
        ratio = median.pop("rlplug") / max(median.values())
        print(f"| {workload.title} | {' | '.join(cells)} | {ratio:.1f}x |", flush=True)


def seconds_until_training(cache: str) -> float:
    with tempfile.TemporaryDirectory() as folder:
        command, start = command_for(WORKLOADS["sac-small"], Path(folder)), time.perf_counter()
        environment = os.environ | {"RLPLUG_CACHE": cache}
        pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
        with subprocess.Popen(command, env=environment, text=True, **pipes) as process:
            next(line for line in process.stderr if "recent return" in line)
            seconds = time.perf_counter() - start
            process.terminate()
    return seconds


def seconds_for(*arguments: str) -> float:
    start = time.perf_counter()
    subprocess.run([RLPLUG, *arguments], check=True, capture_output=True)
    return time.perf_counter() - start


def start_up(repeats: int) -> None:
    print("\n| From the command to | Seconds |\n|---|---:|")
    with tempfile.TemporaryDirectory() as cache:
        print(f"| training small SAC, nothing cached | {seconds_until_training(cache):.1f} |")
        cached = statistics.median(seconds_until_training(cache) for _ in range(repeats))
        print(f"| training small SAC, cached | {cached:.1f} |")
    for arguments in (["list"], ["show", "sac"], ["--help"]):
        seconds = statistics.median(seconds_for(*arguments) for _ in range(repeats))
        print(f"| the answer to `rlplug {' '.join(arguments)}` | {seconds:.2f} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help=f"any of: {', '.join(WORKLOADS)}, start-up")
    parser.add_argument("--python", default=".peers/bin/python", help="where the peers are")
    parser.add_argument("--repeats", type=int, default=3)
    asked = parser.parse_args()
    chosen = asked.workloads or [*WORKLOADS, "start-up"]
    if timed := [name for name in chosen if name != "start-up"]:
        throughput(timed, asked.python, asked.repeats)
    if "start-up" in chosen:
        start_up(asked.repeats)
