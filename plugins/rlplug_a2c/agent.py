"""Losses and update of advantage actor-critic."""

from rlplug import Trainer, hookimpl, kit
from rlplug.kit import Batch, Update
from rlplug_a2c import Settings


@hookimpl
def build_networks(spec: kit.Spec, settings: Settings) -> kit.Networks:
    return kit.actor_and_critic(spec, settings)


@hookimpl
def make_trainer(settings: Settings, run: kit.Run) -> Trainer:
    return kit.RolloutLoop(run, A2c(run, settings))


class A2c(kit.ActorCritic):
    def __init__(self, run: kit.Run, settings: Settings) -> None:
        super().__init__(run)
        self.settings, self.learner = settings, run.learner

    def update(self, batch: Batch) -> Update:
        distribution = self.policy.distribution(batch.seen)
        gain = distribution.log_prob(batch.action) * batch.extra["advantage"]
        entropy = distribution.entropy()
        self.learner.descend("actor", -gain - self.settings.entropy_weight * entropy, batch)
        error = self.value(batch.obs) - batch.extra["returns"]
        self.learner.descend("critic", kit.regression_loss(error, self.settings.loss), batch)
        return Update(metrics={"entropy": entropy})
