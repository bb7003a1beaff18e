"""Runs the JSON configs of Horizon (later ReAgent), 2018 to 2020."""

import attrs

from rlplug import Addon, setting
from rlplug_horizon.reader import read


@attrs.frozen(kw_only=True)
class Settings:
    """What a Horizon config can ask for that no algorithm has a setting for."""

    solved_at: float | None = setting(None, "The evaluation score from which a run is solved.")
    episodes_after_solved: int | None = setting(
        None, "Episodes to finish once solved. None: the whole budget.", least=0
    )
    train_after_solved: bool = setting(True, "Keep updating once solved.")
    expect_gpu: bool = setting(False, "Warn if there is no GPU to run on.")


card = Addon(
    summary="Reads Horizon's JSON configs: rlplug run --config FILE.json.",
    hooks="rlplug_horizon.hooks",
    settings=Settings,
    config_readers={".json": read},
)
