"""Proximal policy optimisation (Schulman et al., 2017)."""

import attrs

from rlplug import Algorithm, RolloutSettings, presets_beside, setting


@attrs.frozen(kw_only=True)
class Settings(RolloutSettings):
    clip: float = setting(0.2, "How far the probability ratio may move from 1.", above=0)
    clip_final: float | None = setting(None, "Where clip ends, linearly. None: it stays.", least=0)
    clip_value: bool = setting(False, "Clip the change of each value by as much.")


card = Algorithm(
    summary="Proximal policy optimisation: on-policy, with a clipped objective.",
    hooks="rlplug_ppo.agent",
    settings=Settings,
    presets=presets_beside(__file__),
)
