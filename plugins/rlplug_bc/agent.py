"""A classifier of discrete actions, or a regression on continuous ones."""

import torch
from torch import Tensor, nn

from rlplug import Trainer, hookimpl, kit
from rlplug.kit import Batch, Choice, Seen, Update
from rlplug_bc import Settings


@hookimpl
def build_networks(spec: kit.Spec, settings: Settings) -> kit.Networks:
    return {"actor": kit.Network(spec, settings.of("actor"), spec.action_size)}


@hookimpl
def make_trainer(run: kit.Run) -> Trainer:
    return kit.ReplayLoop(run, Cloning(run))


class Regression(nn.Module):
    def __init__(self, actor: nn.Module) -> None:
        super().__init__()
        self.actor = actor

    def forward(self, seen: Seen) -> Tensor:
        action: Tensor = self.actor(seen.obs)  # the platform clips it to the bounds
        return action


class Cloning(kit.Agent):
    def __init__(self, run: kit.Run) -> None:
        super().__init__()
        self.learner, actor = run.learner, run.network("actor", run.spec.action_size)
        self.policy = kit.Stochastic(actor, run.spec) if run.spec.choices else Regression(actor)

    def act(self, seen: Seen) -> Choice:
        action = self.policy(seen)
        return Choice(action, torch.zeros(len(action), device=action.device))

    def update(self, batch: Batch) -> Update:
        metrics = {}
        if isinstance(self.policy, kit.Stochastic):
            distribution = self.policy.distribution(batch.seen)
            loss = -distribution.log_prob(batch.action)
            metrics["accuracy"] = distribution.mode() == batch.action
        else:
            loss = (self.policy(batch.seen) - batch.action).square().mean(1)
        self.learner.descend("actor", loss, batch)
        return Update(priority=loss, metrics=metrics)
