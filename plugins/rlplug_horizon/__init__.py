"""Runs the JSON configs of Horizon (later ReAgent), 2018 to 2020, and reads its logs."""

import re
from typing import Literal

import attrs

from rlplug import Addon, Reader, setting
from rlplug_horizon.reader import read


@attrs.frozen(kw_only=True)
class Settings:
    """What a Horizon config can ask for that no algorithm has a setting for."""

    solved_at: float | None = setting(None, "The evaluation score from which a run is solved.")
    episodes_after_solved: int | None = setting(
        None, "Episodes to finish once solved. None: the whole budget.", least=0
    )
    train_after_solved: bool = setting(True, "Keep updating once solved.")
    needs_data: tuple[str, ...] = setting((), "Keys to warn of, if the run has no --data.")
    expect_gpu: bool = setting(False, "Warn if there is no GPU to run on.")


card = Addon(
    summary="Reads Horizon's JSON configs: rlplug run --config FILE.json.",
    hooks="rlplug_horizon.hooks",
    settings=Settings,
    config_readers={".json": read},
)


@attrs.frozen(kw_only=True)
class LogOptions:
    actions: tuple[str | int, ...] = setting((), "The names of discrete actions, in order.")
    action_rescale_map: dict[str, tuple[float, ...]] = setting(
        {}, "For each id of a continuous action, the range [low, high] that the log uses."
    )
    last_row: Literal["keep", "drop"] = setting(
        "keep", "What becomes of an episode's last row if its next state is unknown."
    )
    step_limit: int | None = setting(
        None, "Episodes this long were truncated. None: the environment's. 0: no limit.", least=0
    )
    normalization: str | None = setting(None, "The state's normalisation file. None: fit one.")
    action_normalization: str | None = setting(
        None, "The normalisation file of continuous actions, for their range."
    )


log_reader = Reader(
    summary="Horizon's JSON logs, before or after the timeline step.",
    hooks="rlplug_horizon.logs.hooks",
    options=LogOptions,
    recognizes=lambda path: bool(
        re.search(r"\.(json|jsonl|ndjson)(\.gz|\.bz2)?$", path.name, re.I)
    ),
)
