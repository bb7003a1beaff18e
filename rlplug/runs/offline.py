"""What a request may and may not ask for when it names logged data."""

from typing import Any

import attrs

from rlplug.runs.config import Config
from rlplug.settings import ReplaySettings, Settings
from rlplug_core import registry
from rlplug_core.cards import Algorithm
from rlplug_core.errors import UsageError
from rlplug_core.registry import Plugin

DEFAULT_UPDATES = 50_000


def takes_data(card: Algorithm) -> bool:
    return isinstance(card.settings, type) and issubclass(card.settings, ReplaySettings)


def require_fitting_data(
    config: Config, algorithm: Plugin[Algorithm], settings: Settings, *, has_env: bool
) -> None:
    data, demos, name = config.data, config.demos, algorithm.name
    if (data or demos) and not takes_data(algorithm.card):
        fitting = [other.name for other in registry.ALGORITHMS.working() if takes_data(other.card)]
        raise UsageError(
            f"{name} learns only from its own steps, not from logs. These do: {', '.join(fitting)}."
        )
    faults = {
        f"{name} learns from logged transitions: name them with --data.": (
            algorithm.card.needs_data and not data
        ),
        "--passes needs --data.": config.passes and not data,
        "Give the budget in either --passes or --steps.": config.passes and config.steps,
        "--data-set needs --data.": config.data_options and not data,
        "--demos-set needs --demos.": config.demos_options and not demos,
        "ope needs --data.": getattr(settings, "ope", False) and not data,
        "features=fit needs --data or --demos.": settings.features == "fit" and not (data or demos),
        "With --data no episode is played. Give the budget as --steps (updates) or --passes.": (
            data and config.episodes
        ),
        "--stop-at needs an --env to evaluate on.": config.stop_at is not None and not has_env,
    }
    for message, applies in faults.items():
        if applies:
            raise UsageError(message)


def paced_for_data(settings: Any, *, has_env: bool) -> Settings:
    """Nothing is collected: each step is one update."""
    pace = {"num_envs": 1, "warmup_steps": 0, "train_every": 1, "updates_per_train": 1}
    judged = has_env or settings.ope
    fixed: Settings = attrs.evolve(settings, **pace, **({} if judged else {"eval_every": 0}))
    return fixed
