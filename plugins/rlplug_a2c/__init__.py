"""Advantage actor-critic (Mnih et al., 2016). One-step with rollout_steps=1, otherwise n-step."""

from typing import ClassVar, Literal

import attrs

from rlplug import Activations, Algorithm, RolloutSettings, presets_beside, with_default


@attrs.frozen(kw_only=True)
class Settings(RolloutSettings):
    default_steps: ClassVar[int] = 1_000_000

    activation: Activations = with_default(RolloutSettings, "activation", "relu")
    lr: float = with_default(RolloutSettings, "lr", 2e-3)
    lr_final: float = with_default(RolloutSettings, "lr_final", 0.1)
    gamma: float = with_default(RolloutSettings, "gamma", 0.98)
    num_envs: int = with_default(RolloutSettings, "num_envs", 32)
    rollout_steps: int = with_default(RolloutSettings, "rollout_steps", 5)
    # A mean that strays far past the bounds gets no signal to come back.
    squash_mean: bool = with_default(RolloutSettings, "squash_mean", True)
    epochs: int = with_default(RolloutSettings, "epochs", 1)
    batch_size: int = with_default(RolloutSettings, "batch_size", 2**20)  # the whole rollout
    gae_lambda: float = with_default(RolloutSettings, "gae_lambda", 1.0)
    normalize_advantage: Literal["off", "standard", "robust"] = with_default(
        RolloutSettings, "normalize_advantage", "off"
    )


card = Algorithm(
    summary="Advantage actor-critic: on-policy, one update for each short rollout.",
    hooks="rlplug_a2c.agent",
    settings=Settings,
    presets=presets_beside(__file__),
)
