"""Deterministic policy gradients: DDPG (Lillicrap et al., 2016), TD3 (Fujimoto et al., 2018)."""

import re
from typing import Literal

import attrs

from rlplug import Algorithm, ReplaySettings, UsageError, presets_beside, setting, with_default

_NOISE = re.compile(r"none|(normal|ou)(?:_(\d+\.?\d*|\.\d+))?")


@attrs.frozen(kw_only=True)
class Settings(ReplaySettings):
    lr: float = with_default(ReplaySettings, "lr", 1e-3)
    critics: int = setting(2, "Q networks. Targets take the least of their values.", within=(1, 2))
    loss: Literal["mse", "huber"] = setting("mse", "The critics' loss.")
    actor_every: int = setting(2, "Critic updates for each of actor and targets.", within=(1, 100))
    actor_follows: Literal["first", "min"] = setting("first", "The critic that the actor climbs.")
    action_layer: int = setting(0, "Critic layers before the action joins.", within=(0, 100))
    action_penalty: float = setting(0.0, "Weight on the mean squared action.", least=0)
    saturation_penalty: float = setting(0.0, "The same, on the action before tanh.", least=0)
    bc_alpha: float | None = setting(
        None,
        "Add the squared distance to the logged action, and scale Q to this size.",
        least=0,
    )
    target_noise: float = setting(0.2, "Deviation of the noise on target actions.", least=0)
    target_noise_clip: float = setting(0.5, "Bound on that noise.", least=0)
    noise: str = setting(
        "normal",
        "Exploration: normal, ou (Ornstein-Uhlenbeck) or none. With a number, as in ou_0.2, the "
        "deviation is that share of the action range, in place of noise_std.",
    )
    noise_std: float = setting(0.1, "Deviation of the noise, on actions in [-1, 1].", least=0)
    noise_final: float | None = setting(None, "Where it ends, linearly. None: it stays.", least=0)
    noise_fraction: float = setting(1.0, "Share of the run over which it falls.", within=(0, 1))
    ou_theta: float = setting(0.15, "How fast ou noise returns to 0.", within=(0, 100))
    ou_dt: float = setting(1.0, "The length of a step, for ou noise.", within=(0, 1), above=0)

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        if not _NOISE.fullmatch(self.noise.lower()):
            raise UsageError(
                f"noise must be normal, ou, none or such as ou_0.2, not {self.noise!r}."
            )

    def exploration(self) -> tuple[str, float]:
        """The kind of noise, and its first deviation."""
        kind, _, share = self.noise.lower().partition("_")
        return kind, 0.0 if kind == "none" else 2 * float(share) if share else self.noise_std


@attrs.frozen(kw_only=True)
class DdpgSettings(Settings):
    critics: int = with_default(Settings, "critics", 1)
    actor_every: int = with_default(Settings, "actor_every", 1)
    target_noise: float = with_default(Settings, "target_noise", 0.0)
    # With one critic, the actor easily sticks where tanh saturates. These keep it away.
    noise_std: float = with_default(Settings, "noise_std", 0.3)
    action_penalty: float = with_default(Settings, "action_penalty", 0.1)
    saturation_penalty: float = with_default(Settings, "saturation_penalty", 0.01)
    n_step: int = with_default(Settings, "n_step", 3)


@attrs.frozen(kw_only=True)
class Td3BcSettings(Settings):
    bc_alpha: float | None = with_default(Settings, "bc_alpha", 2.5)
    hidden: tuple[int, ...] = with_default(Settings, "hidden", (128, 128))
    lr: float = with_default(Settings, "lr", 3e-4)


_PRESETS = presets_beside(__file__)

td3 = Algorithm(
    summary="Twin delayed DDPG: two critics, smoothed targets and a slower actor.",
    hooks="rlplug_td3.agent",
    settings=Settings,
    actions=("continuous",),
    presets=_PRESETS,
)
ddpg = Algorithm(
    summary="Deep deterministic policy gradients, with Gaussian or OU exploration.",
    hooks="rlplug_td3.agent",
    settings=DdpgSettings,
    actions=("continuous", "discrete"),
    presets=_PRESETS,
)
td3_bc = Algorithm(
    summary="TD3 for logged data: its actor stays near the logged actions.",
    hooks="rlplug_td3.agent",
    settings=Td3BcSettings,
    actions=("continuous",),
    needs_data=True,
    presets=_PRESETS,
)
