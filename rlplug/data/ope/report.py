"""Put the models, estimators and verdict together."""

from collections.abc import Callable, Sequence
from typing import Any

import attrs
import numpy as np

from rlplug.data.dataset import METRIC, Dataset
from rlplug.data.ope.bootstrap import Bootstrap, Estimate, Interval
from rlplug.data.ope.decisions import Decisions, Scored, propensities
from rlplug.data.ope.estimators import Estimators
from rlplug.data.ope.models import Fitted, cross_fit
from rlplug.data.ope.verdict import Overlap, Verdict, judge, overlaps
from rlplug.data.ope.weights import Weights
from rlplug.envs.spec import Spec
from rlplug_core.errors import UsageError, unknown

Progress = Callable[[str, float], object]  # called with what is being done, and 0 to 1


@attrs.frozen(kw_only=True)
class Action:
    name: str
    logged_share: float
    greedy_share: float
    q_mean: float | None  # of the fitted Q, over the rows that allow the action, if any do
    q_std: float | None


@attrs.frozen(kw_only=True)
class Signal:
    """The findings for the reward, or for one further metric in its place."""

    verdict: Verdict
    estimates: dict[str, Estimate]  # by the names in `PER_ROW` and `PER_EPISODE`
    logged_reward: Interval  # the logging policy's own, per row
    logged_return: Interval  # and per episode, discounted
    q_mse: float  # between the fitted Q and the logged return from each row on
    actions: tuple[Action, ...]


@attrs.frozen(kw_only=True)
class Report:
    data: str
    gamma: float
    epsilon: float
    temperature: float | None
    rows: Overlap
    episodes: Overlap
    reward: Signal
    metrics: dict[str, Signal]

    def to_table(self) -> dict[str, Any]:
        """All of it as plain values, for JSON."""
        return attrs.asdict(self)


def require_scorable(spec: Spec) -> None:
    if not spec.choices:
        raise UsageError(
            "Off-policy evaluation needs finitely many actions, but these are continuous: "
            f"{spec.actions}."
        )


def require_usable(dataset: Dataset, metrics: Sequence[str]) -> None:
    require_scorable(dataset.spec)
    propensities(dataset)
    for name in metrics:
        if name not in dataset.metrics:
            raise unknown(f"metric of {dataset.name}", name, dataset.metrics)


def assess(
    dataset: Dataset,
    scored: Scored,
    *,
    gamma: float,
    metrics: Sequence[str] = (),
    seed: int = 0,
    effort: float = 1.0,
    progress: Progress = lambda label, share: None,
) -> Report:
    """`effort` below 1 trains and resamples less. It draws on torch's generator."""
    require_usable(dataset, metrics)
    decisions = Decisions.of(dataset, scored, lambda share: progress("Asking the policy", share))
    episodes = decisions.episodes
    weights = None if decisions.ratio is None else Weights(episodes, decisions.ratio)
    of_rows, of_episodes = overlaps(episodes, weights, gamma)

    def signal(column: str) -> Signal:
        reward, name = dataset.columns[column].astype(np.float64), column.removeprefix(METRIC)
        fitted = cross_fit(
            decisions, reward, gamma, effort, lambda share: progress(f"Modelling {name}", share)
        )
        bootstrap = Bootstrap(
            Estimators(episodes, reward, fitted.predictions, weights, gamma),
            seed,
            round(1000 * effort),
            lambda share: progress(f"Resampling {name}", share),
        )
        return Signal(
            verdict=judge(bootstrap, of_episodes, is_reward=column == "reward"),
            estimates=bootstrap.estimates(),
            logged_reward=bootstrap.score("logged_reward"),
            logged_return=bootstrap.score("logged_return"),
            q_mse=float(np.square(fitted.predictions.q - episodes.returns(reward, gamma)).mean()),
            actions=_actions(dataset.spec, decisions, fitted),
        )

    return Report(
        data=dataset.name,
        gamma=gamma,
        epsilon=scored.epsilon,
        temperature=scored.temperature,
        rows=of_rows,
        episodes=of_episodes,
        reward=signal("reward"),
        metrics={name: signal(METRIC + name) for name in sorted(set(metrics))},
    )


def _actions(spec: Spec, decisions: Decisions, fitted: Fitted) -> tuple[Action, ...]:
    starts = np.broadcast_to(np.ravel(spec.action_frame()[0]), len(spec.choices))
    names = [
        str(start + pick) if spec.action_kind == "discrete" else f"[{part}]={start + pick}"
        for part, (start, size) in enumerate(zip(starts, spec.choices, strict=True))
        for pick in range(size)
    ]
    logged, greedy = decisions.taken.mean(0), decisions.greedy.mean(0)
    allowed = decisions.legal.sum(0)
    return tuple(
        Action(
            name=name,
            logged_share=float(logged[place]),
            greedy_share=float(greedy[place]),
            q_mean=float(fitted.q_mean[place]) if allowed[place] else None,
            q_std=float(fitted.q_std[place]) if allowed[place] else None,
        )
        for place, name in enumerate(names)
    )
