"""Advantage actor-critic (Mnih et al., 2016). One-step with rollout_steps=1, otherwise n-step."""

from typing import ClassVar, Literal

import attrs

from rlplug import Algorithm, RolloutSettings, presets_beside, setting, with_default


@attrs.frozen(kw_only=True)
class Settings(RolloutSettings):
    default_steps: ClassVar[int] = 1_000_000

    lr: float = with_default(RolloutSettings, "lr", 7e-4)
    num_envs: int = with_default(RolloutSettings, "num_envs", 16)
    rollout_steps: int = with_default(RolloutSettings, "rollout_steps", 8)
    epochs: int = with_default(RolloutSettings, "epochs", 1)
    batch_size: int = with_default(RolloutSettings, "batch_size", 2**20)  # the whole rollout
    gae_lambda: float = with_default(RolloutSettings, "gae_lambda", 1.0)
    normalize_advantage: Literal["off", "standard", "robust"] = with_default(
        RolloutSettings, "normalize_advantage", "off"
    )
    loss: Literal["mse", "huber"] = setting("mse", "The critic's loss.")
    entropy_weight: float = setting(0.0, "Weight of the entropy bonus.", least=0)
    log_std: float = setting(0.0, "First log deviation of continuous actions.", within=(-20, 2))


card = Algorithm(
    summary="Advantage actor-critic: on-policy, one update for each short rollout.",
    hooks="rlplug_a2c.agent",
    settings=Settings,
    presets=presets_beside(__file__),
)
