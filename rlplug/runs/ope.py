"""`rlplug ope`: score a run's policy from logs alone, afterwards or while it trains."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs
import numpy as np

from rlplug.data.dataset import Dataset, Source
from rlplug.data.ope.decisions import Scored
from rlplug.data.ope.episodes import Episodes
from rlplug.data.ope.report import (
    Progress,
    Report,
    Signal,
    assess,
    require_scorable,
    require_usable,
)
from rlplug.data.reading import conformed, read
from rlplug.runs.logs import require_complete
from rlplug.runs.policy import Policy, load
from rlplug.runs.process import seeded, torch_threads
from rlplug_core.errors import UsageError
from rlplug_core.settings import build, nest, setting

_TRACKED_ROWS, _TRACKED_EFFORT = 100_000, 0.4


@attrs.frozen(kw_only=True)
class _Request:
    gamma: float | None = setting(None, "", within=(0, 1))
    epsilon: float = setting(0.0, "", within=(0, 1))
    temperature: float | None = setting(None, "", above=0)
    seed: int = setting(0, "", within=(0, 2**32 - 1))


def ope(
    run: str | os.PathLike[str] | Policy,
    data: str | os.PathLike[str] | Dataset,
    *,
    data_options: Mapping[str, Any] | None = None,
    checkpoint: str = "best",
    gamma: float | None = None,
    epsilon: float = 0.0,
    temperature: float | None = None,
    metrics: Sequence[str] = (),
    seed: int = 0,
    addons: Sequence[Any] = (),
    progress: Progress = lambda label, share: None,
) -> Report:
    """Estimate what the run's greedy policy would score in the episodes that `data` logged.

    `epsilon` mixes in uniformly random actions; `temperature` scores the softmax of the Q-values or
    logits instead. `gamma` is the run's own by default. `metrics` are scored besides the reward.
    """
    numbers = {"gamma": gamma, "epsilon": epsilon, "temperature": temperature, "seed": seed}
    asked = build(_Request, numbers)
    policy = run if isinstance(run, Policy) else load(run, checkpoint, addons=addons)
    require_scorable(policy.spec)
    scored = _scored(policy, asked.temperature, asked.epsilon)
    names = policy.plan.config.names
    if isinstance(data, str | os.PathLike):
        path = Path(data).expanduser()
        source = Source(
            path=path,
            spec=policy.spec,
            names=names,
            progress=lambda share: progress(f"Reading {path}", share),
        )
        dataset = read(source, nest(data_options or {}), "the policy")
    elif data_options:
        raise UsageError("data_options are for reading a file, but data is a Dataset.")
    else:
        dataset = conformed(data, policy.spec, names, "the policy")
    require_complete(dataset, policy.plan.settings.features)
    with seeded(asked.seed), torch_threads(1):
        return assess(
            dataset,
            scored,
            gamma=policy.plan.settings.gamma if asked.gamma is None else asked.gamma,
            metrics=[metrics] if isinstance(metrics, str) else metrics,
            seed=asked.seed,
            progress=progress,
        )


class Tracker:
    """The same estimates as log columns. It has no state: each call fits its models anew."""

    def __init__(self, dataset: Dataset, settings: Any, seed: int) -> None:
        require_usable(dataset, settings.ope_metrics)
        self._dataset, self._settings, self._seed = _sample(dataset, seed), settings, seed

    def estimates(self, policy: Policy) -> dict[str, float]:
        settings = self._settings
        with seeded(self._seed), torch_threads(1):
            report = assess(
                self._dataset,
                _scored(policy, settings.ope_temperature),
                gamma=settings.gamma,
                metrics=settings.ope_metrics,
                seed=self._seed,
                effort=_TRACKED_EFFORT,
            )
        columns = {"ope_ess": report.episodes.effective, "ope_row_ess": report.rows.effective}
        columns |= _columns("ope", report.reward)
        for name, signal in report.metrics.items():
            columns |= _columns(f"ope_{name}", signal)
        return {name: value for name, value in columns.items() if value is not None}


def _scored(policy: Policy, temperature: float | None, epsilon: float = 0.0) -> Scored:
    module = policy.module
    return Scored(
        inputs=module.inputs, greedy=module.greedy, epsilon=epsilon, temperature=temperature
    )


def _sample(dataset: Dataset, seed: int) -> Dataset:
    """Whole episodes, so many that tracking costs the same on logs of any size."""
    if len(dataset) <= _TRACKED_ROWS:
        return dataset
    episodes = Episodes(dataset.ended)
    count = max(len(episodes) * _TRACKED_ROWS // len(dataset), 1)
    kept = (np.random.default_rng(seed).permutation(len(episodes)) < count)[episodes.index]
    return attrs.evolve(
        dataset, columns={name: column[kept] for name, column in dataset.columns.items()}
    )


def _columns(prefix: str, signal: Signal) -> dict[str, float | None]:
    columns: dict[str, float | None] = {"q_mse": signal.q_mse}
    for name, estimate in signal.estimates.items():
        columns[name] = estimate.score.value
        columns[f"{name}_ratio"] = estimate.ratio.value if estimate.ratio else None
    if wdr := signal.estimates.get("wdr"):
        columns |= {"wdr_low": wdr.score.low, "wdr_high": wdr.score.high}
    return {f"{prefix}_{name}": value for name, value in columns.items()}
