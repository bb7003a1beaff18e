"""Losses and update of proximal policy optimisation."""

from typing import Literal

import torch
from torch import Tensor

from rlplug import Trainer, UsageError, hookimpl, kit
from rlplug.kit import Batch, Update
from rlplug_ppo import Settings


@hookimpl
def build_networks(spec: kit.Spec, settings: Settings) -> kit.Networks:
    for name in ("dropout", "batch_norm", "noisy"):
        if getattr(settings.of("actor"), name):
            raise UsageError(
                f"{name} would change the actor between acting and learning, which ppo's ratio "
                f"would take for a change of policy. The critic can have it: networks.critic.{name}"
            )
    return kit.actor_and_critic(spec, settings)


@hookimpl
def make_trainer(settings: Settings, run: kit.Run) -> Trainer:
    return kit.RolloutLoop(run, Ppo(run, settings))


def clipped_objective(ratio: Tensor, advantage: Tensor, clip: Tensor) -> Tensor:
    """min(r A, clip(r, 1 - e, 1 + e) A), for each row."""
    return torch.minimum(ratio * advantage, ratio.clamp(1 - clip, 1 + clip) * advantage)


def value_loss(
    value: Tensor, old: Tensor, goal: Tensor, clip: Tensor | None, kind: Literal["mse", "huber"]
) -> Tensor:
    """Half the loss on the error; with `clip`, the worse of the plain and the clipped value's."""
    error = (value - goal).abs()
    if clip is not None:
        error = torch.maximum(error, (value.clamp(old - clip, old + clip) - goal).abs())
    return 0.5 * kit.regression_loss(error, kind)


class Ppo(kit.ActorCritic):
    def __init__(self, run: kit.Run, settings: Settings) -> None:
        super().__init__(run)
        self.settings, self.learner = settings, run.learner
        final = settings.clip if settings.clip_final is None else settings.clip_final
        self.clip = run.schedule(kit.linear(settings.clip, final))

    def update(self, batch: Batch) -> Update:
        settings, old, clip = self.settings, batch.extra, self.clip.to(batch.reward.device)
        distribution = self.policy.distribution(batch.seen)
        log_ratio = distribution.log_prob(batch.action) - old["log_prob"]
        ratio, entropy = log_ratio.exp(), distribution.entropy()
        gain = clipped_objective(ratio, old["advantage"], clip)
        self.learner.descend("actor", -gain - settings.entropy_weight * entropy, batch)

        value_clip = clip if settings.clip_value else None
        loss = value_loss(
            self.value(batch.obs), old["value"], old["returns"], value_clip, settings.loss
        )
        self.learner.descend("critic", loss, batch)
        clipped = (ratio - 1).abs() > clip
        return Update(metrics={"entropy": entropy, "kl": ratio - 1 - log_ratio, "clipped": clipped})
