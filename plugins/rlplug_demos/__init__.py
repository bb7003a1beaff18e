"""Add-ons that learn from `--demos`, for any algorithm with a critic that learns from replay."""

import attrs

from rlplug import Addon, presets_beside, setting


@attrs.frozen(kw_only=True)
class FdSettings:
    pretrain: int = setting(5_000, "Updates on the demonstrations before any step.", least=0)
    n_step: int = setting(10, "Rewards summed in the second critic loss.", within=(1, 1_000))
    n_step_weight: float = setting(1.0, "The weight of that loss.", least=0)
    demo_priority: float = setting(1.0, "Added to the priority of a demonstration.", least=0)
    actor_priority: float = setting(0.0, "Weight in the priority of Q(s, policy) squared.", least=0)


@attrs.frozen(kw_only=True)
class CloningSettings:
    rows: int | None = setting(None, "Demonstrations in each batch. None: a quarter.", least=1)
    weight: float = setting(1.0, "Of the cloning loss, beside 1 for the usual one.", above=0)
    relative: bool = setting(True, "Multiply that weight by the mean size of Q.")
    q_filter: bool = setting(True, "Let an actor clone only actions that Q prefers to its own.")


fd_card = Addon(
    summary="Pre-train on --demos, keep them in prioritised replay, and add an n-step loss.",
    hooks="rlplug_demos.fd",
    settings=FdSettings,
    presets=presets_beside(__file__),
)
cloning_card = Addon(
    summary="Put --demos into every batch, and pull the policy towards their actions.",
    hooks="rlplug_demos.cloning",
    settings=CloningSettings,
)
