"""The figures in docs/ope.md: python -m tests.data.ope.measure ladder|load_balance|horizon|speed"""

import collections
import sys
import time

import numpy as np
import torch

from rlplug.data.ope.decisions import Scored
from rlplug.data.ope.estimators import PER_ROW
from rlplug.kit import Seen
from rlplug_park.load_balance import Options
from rlplug_park.load_balance.baselines import least_load, size_aware
from rlplug_park.load_balance.simulator import Batch
from tests.data.ope.problems import Ladder, always, dataset, endings, report, scored

FIRST_SEED = 1000


def balancing_logs(rule, epsilon, jobs, count, seed):
    options = Options(num_stream_jobs=jobs, reward="per_job")
    envs, rng, steps = Batch(options, count), np.random.default_rng(seed), []
    for index in range(count):
        envs.reset(index, seed * count + index)
    for _ in range(jobs):
        obs = envs.seen["obs"].copy()
        ruled = rule(options, obs)
        action = np.where(rng.random(count) < epsilon, rng.integers(10, size=count), ruled)
        envs.step(action)
        propensity = epsilon / 10 + (1 - epsilon) * (action == ruled)
        steps.append((obs, action, envs.reward.copy(), propensity))
    obs, *rest = (np.concatenate(np.stack(column, 1)) for column in zip(*steps, strict=True))
    return dataset(envs.spec, endings([jobs] * count), {"obs": obs}, *rest)


def balancing_policy(rule):
    """It has log-scaled inputs, as trained policies do."""

    def greedy(seen):
        return torch.from_numpy(rule(Options(), (seen.obs.expm1() * 100).round().numpy()))

    return Scored(inputs=lambda raw: Seen((raw["obs"].double() / 100).log1p()), greedy=greedy)


def coverage(trials, trial, true):
    """`true` gives an estimator's true value by name, or None."""
    covered, errors, verdicts = (collections.defaultdict(list) for _ in range(3))
    for seed in range(FIRST_SEED, FIRST_SEED + trials):
        found = trial(seed).reward
        verdicts[found.verdict.outcome].append(seed)
        for name, estimate in found.estimates.items():
            if (value := true(name)) is not None:
                covered[name].append(estimate.score.low <= value <= estimate.score.high)
                errors[name].append(abs(estimate.score.value / value - 1))
    for name in covered:
        print(f"{name}: {np.mean(covered[name]):.0%}, median error {np.median(errors[name]):.1%}")
    print({outcome: len(seeds) for outcome, seeds in verdicts.items()}, flush=True)


def ladder():
    problem, policy = Ladder(), scored(always(1), epsilon=0.4)
    coverage(
        250,
        lambda seed: report(problem.logs(0.5, 400, seed), policy, seed=seed),
        lambda name: problem.reward_per_row(0.8, 0.5) if name in PER_ROW else problem.value(0.8),
    )


def load_balance():
    for rule, trials in ((least_load, 60), (size_aware, 20)):
        true = np.mean([balancing_logs(rule, 0, 10, 100_000, s).returns.mean() for s in range(4)])
        print(f"{rule.__name__}: {true:,.0f}")
        coverage(
            trials,
            lambda seed, rule=rule: report(
                balancing_logs(least_load, 0.3, 10, 2000, seed), balancing_policy(rule), seed=seed
            ),
            lambda name, true=true: None if name in PER_ROW else true,
        )


def horizon():
    for problem, count in ((Ladder(500, 10), 200), (Ladder(500, 10, fall=0.1), 1000)):
        found = report(problem.logs(0.5, count, FIRST_SEED), scored(always(1))).reward
        logged, fitted = found.logged_return.value, found.estimates["fqe"].score.value
        print(f"{problem}: logs {logged:.0f}, true {problem.value(1):.0f}, fitted Q {fitted:.0f}")


def speed():
    logs, start = balancing_logs(least_load, 0.3, 20, 50_000, FIRST_SEED), time.process_time()
    report(logs, balancing_policy(size_aware))
    print(f"{len(logs):,} rows in {time.process_time() - start:.1f} CPU seconds")


if __name__ == "__main__":
    for name in sys.argv[1:]:
        {job.__name__: job for job in (ladder, load_balance, horizon, speed)}[name]()
