"""Train the rows of docs/data.md and docs/demonstrations.md: `python -m benchmarks.data_scores`

Words select tables: noisy, horizon, lunar, reacher, fetch. `horizon` needs `--horizon FILE`, and
`fetch` its extra. Runs are kept in `--out` and shared with `benchmarks.scores`.
"""

import argparse
import json
from pathlib import Path

import rlplug
from benchmarks.scores import ROWS, Row, measure, seeds_of

SEEDS = range(3)
LUNAR, REACHER = "LunarLanderContinuous-v3", "Reacher-v5"
LOG_SEEDS = 50_000  # where recorded episodes begin; scores are on seeds from 0


def trained(out: Path, name: str, algo: str, env: str | None, play: str = "", **asked) -> dict:
    """A run's summary, with its best policy's scores on 100 episodes of `play` or its own `env`."""
    record = out / name / "score.json"
    if not record.exists():
        if record.with_name("config.toml").exists():
            run = rlplug.resume(record.parent)
        else:
            settings = {"threads": 1} | asked.pop("settings", {})
            run = rlplug.train(algo, env, out=record.parent, settings=settings, **asked)
        scores = rlplug.evaluate(run, env=play or env)
        record.write_text(json.dumps(run.summary | scores.to_table()))
    return json.loads(record.read_text())


def preset_row(algo: str, env: str) -> Row:
    return next(row for row in ROWS if (row.table, row.algo, row.env) == ("presets", algo, env))


def preset_run(out: Path, algo: str, env: str, seed: int = 0) -> Path:
    """The folder of a run of docs/scores.md."""
    measure(preset_row(algo, env), seed, out, threads=1)
    return out / f"presets-{algo}-{env}-{seed}"


def recorded(run: Path, episodes: int, epsilon: float = 0.0) -> Path:
    path = run / f"logs-{episodes}-{epsilon}"
    if not path.exists():
        rlplug.evaluate(run, episodes=episodes, epsilon=epsilon, seed=LOG_SEEDS, record=path)
    return path


def each(runs: list[dict], key: str, form: str = ",.0f") -> str:
    return " / ".join(format(run[key], form) for run in runs)


def row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def heading(*cells: str) -> None:
    print(f"\n| {' | '.join(cells)} |\n{'|---' * len(cells)}|")


def noisy(out: Path, _: argparse.Namespace) -> None:
    """No environment is given to training, so no evaluation can pick a lucky checkpoint."""
    heading("Logs", "Logging policy", "Algorithm", "Mean return, by seed")
    cases = [("dqn", "CartPole-v1", 0.6, "bcq"), ("sac", "Pendulum-v1", 0.4, "td3-bc")]
    for expert, env, epsilon, learner in cases:
        logger = preset_run(out, expert, env)
        logs, own = recorded(logger, 200, epsilon), rlplug.evaluate(logger, epsilon=epsilon).mean
        for algo in ("bc", learner):
            asked = {"data": logs, "steps": 20_000, "play": env}
            runs = [
                trained(out, f"noisy-{algo}-{env}-{s}", algo, None, seed=s, **asked) for s in SEEDS
            ]
            row(f"{env}, `--epsilon {epsilon}`", f"{own:,.0f}", algo, each(runs, "mean"))


def horizon(out: Path, asked: argparse.Namespace) -> None:
    if asked.horizon:
        heading("Logs", "Logging policy", "Algorithm", "Mean return, by seed")
        env, logs = "CartPole-v0", asked.horizon
        runs = [trained(out, f"horizon-{s}", "dqn", env, seed=s, data=logs) for s in SEEDS]
        row(logs.name, f"{rlplug.read_data(logs).returns.mean():.0f}", "dqn", each(runs, "mean"))


def lunar(out: Path, _: argparse.Namespace) -> None:
    heading("Add-on", "Steps to an evaluation of 200, by seed", "That policy on unseen episodes")
    demos = recorded(preset_run(out, "td3", LUNAR), 30)
    plain, seeds = [], seeds_of(preset_row("sac", LUNAR))
    for seed in seeds:
        lines = (preset_run(out, "sac", LUNAR, seed) / "metrics.jsonl").read_text().splitlines()
        reached = (
            f"{r['steps']:,}" for r in map(json.loads, lines) if r.get("eval_mean", 0) >= 200
        )
        plain.append(next(reached, "never"))
    row("none", " / ".join(plain), "")
    for addon in ("fd", "cloning"):
        asked = {"addons": [addon], "demos": demos, "stop_at": 200}
        runs = [trained(out, f"lunar-{addon}-{s}", "sac", LUNAR, seed=s, **asked) for s in seeds]
        row(f"`{addon}`", each(runs, "steps"), each(runs, "mean"))


def reacher(out: Path, _: argparse.Namespace) -> None:
    heading("Add-ons", "Steps", "Mean return, by seed")
    teacher = trained(out, "reacher-teacher", "sac", REACHER, seed=100, addons=["her"])
    row("`her` (the demonstrator)", f"{teacher['steps']:,}", f"{teacher['mean']:.2f}")
    asked = {"addons": ["cloning", "her"], "demos": recorded(out / "reacher-teacher", 100)}
    asked |= {"steps": 15_000}
    runs = [trained(out, f"reacher-{s}", "sac", REACHER, seed=s, **asked) for s in SEEDS]
    row("`cloning`, `her`", f"{runs[0]['steps']:,}", each(runs, "mean", ".2f"))


def fetch(out: Path, _: argparse.Namespace) -> None:
    heading("Algorithm", "Steps", "Success, by seed")
    for algo in ("sac", "ddpg"):
        asked = {"addons": ["her"], "stop_at": -1.9}
        runs = [
            trained(out, f"fetch-{algo}-{s}", algo, "FetchReach-v4", seed=s, **asked) for s in SEEDS
        ]
        row(algo, each(runs, "steps"), each(runs, "success", ".0%"))


if __name__ == "__main__":
    tables = {table.__name__: table for table in (noisy, horizon, lunar, reacher, fetch)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", metavar="WORD")
    parser.add_argument("--out", type=Path, default=Path("runs/scores"))
    parser.add_argument("--horizon", type=Path, help="Horizon's cartpole_training.json.bz2")
    arguments = parser.parse_args()
    for word in arguments.words or tables:
        tables[word](arguments.out, arguments)
