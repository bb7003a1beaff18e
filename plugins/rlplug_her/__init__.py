"""Hindsight experience replay (Andrychowicz et al., 2017), for any off-policy algorithm."""

from typing import Literal

import attrs

from rlplug import Addon, presets_beside, setting


@attrs.frozen(kw_only=True)
class Settings:
    strategy: Literal["future", "final"] = setting(
        "future", "The new goal: one achieved later in the episode, or at its end."
    )
    replay_k: float = setting(4.0, "Relabelled rows for each one left as it was.", least=0)
    success_score: float | None = setting(None, "Leave alone episodes whose return is above this.")


card = Addon(
    summary="Learn from goals that were reached by accident, as if they had been asked for.",
    hooks="rlplug_her.replay",
    settings=Settings,
    presets=presets_beside(__file__),
)
