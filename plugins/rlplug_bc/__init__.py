"""Behaviour cloning: supervised learning of the logged actions."""

import attrs

from rlplug import Algorithm, ReplaySettings, with_default


@attrs.frozen(kw_only=True)
class Settings(ReplaySettings):
    hidden: tuple[int, ...] = with_default(ReplaySettings, "hidden", (128, 128))
    lr: float = with_default(ReplaySettings, "lr", 1e-3)
    lr_final: float = with_default(ReplaySettings, "lr_final", 0.1)


card = Algorithm(
    summary="Behaviour cloning: it imitates the logged actions, and ignores rewards.",
    hooks="rlplug_bc.agent",
    settings=Settings,
    needs_data=True,
)
