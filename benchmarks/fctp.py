"""The figures of docs/fctp.md. Every time is the CPU time of this process.

python benchmarks/fctp.py FOLDER --best-known CSV [--run NAME=RUN,RUN,RUN]...

FOLDER holds the Glover files, N3004.FCTP and so on.
"""

import argparse
import statistics
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np

import rlplug
from rlplug_fctp import TYPES, formats
from rlplug_fctp.baselines import SEARCHES
from rlplug_fctp.reports import BestKnown, gap
from rlplug_fctp.solver import Solver

PARTS = "speed", "small", "solver", "policies"
SMALL = "N104", "N107", "N204", "N207", "N304", "N307", "N504", "N507"


def speed(operators: str, steps: int = 20_000) -> float:
    """Steps a second of one Gymnasium environment with random actions, resets included."""
    env = rlplug.make_env("fctp:sun", operators=operators)
    for seed in range(8):  # enough to compile both kinds of start
        mask = env.reset(seed=seed)[1].get("action_mask")
    actions = np.random.default_rng(0).integers(
        env.action_space.n if mask is None else mask.sum(), size=steps + 1
    )
    env.step(actions[0])
    started = time.process_time()
    for action in actions[1:]:
        if env.step(action)[2]:
            env.reset()
    return steps / (time.process_time() - started)


def gaps(
    solver: Solver, files: Sequence[Path], known: BestKnown, seconds: float, seed: int
) -> list[float]:
    found = []
    for file in files:
        instance = formats.read(file)
        solution = solver.solve(instance, seconds, seed, clock=time.process_time)
        source, sink, amount = solution.flows.T
        assert (amount > 0).all()
        assert (np.bincount(source, amount) == instance.supply).all()
        assert (np.bincount(sink, amount) == instance.demand).all()
        found.append(gap(solution.cost, known.of(file)))
    return found


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--best-known", type=Path, required=True)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--types", default="ADFH")
    parser.add_argument("--seconds", type=float, default=10, help="for the part `solver`")
    parser.add_argument(
        "--run", action="append", default=[], help="NAME=RUN,...: the three seeds take them in turn"
    )
    asked = parser.parse_args()
    known = BestKnown(asked.best_known)
    files = {
        type: sorted(asked.folder.glob(f"N3{TYPES.index(type)}0?.FCTP")) for type in asked.types
    }
    if not all(files.values()):
        parser.error(f"{asked.folder} lacks the files of some type.")

    if "speed" in asked.parts:
        for operators in ("all", "classic"):
            row(f"steps a second, {operators} operators", f"{speed(operators):,.0f}")

    if "small" in asked.parts:
        small = [asked.folder / f"{name}.FCTP" for name in SMALL]
        for seed in range(3):
            found = gaps(Solver(), small, known, 0.5, seed)
            row(f"small files, seed {seed}", *(f"{value:.4f}" for value in found))

    if "solver" in asked.parts:
        row("Type", "Files", "Mean gap, %", "Range", "At or below best known")
        for type, group in files.items():
            found = gaps(Solver(), group, known, asked.seconds, 0)
            spread = f"{min(found):.2f} to {max(found):.2f}"
            reached = sum(value <= 0 for value in found)
            row(type, len(group), f"{statistics.mean(found):.2f}", spread, reached)

    if "policies" in asked.parts:
        runs = {name: name for name in SEARCHES} | dict(run.split("=", 1) for run in asked.run)
        row("Policy", *files, "Mean for each seed")
        for name, listed in runs.items():
            solvers = [Solver(policy) for policy in listed.split(",")]
            table = np.array(
                [
                    [
                        gaps(solvers[seed % len(solvers)], group[:2], known, 1.0, seed)
                        for group in files.values()
                    ]
                    for seed in range(3)
                ]
            )
            by_seed = ", ".join(f"{value:.2f}" for value in table.mean((1, 2)))
            row(name, *(f"{value:.2f}" for value in table.mean((0, 2))), by_seed)


if __name__ == "__main__":
    main()
