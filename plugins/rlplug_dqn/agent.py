"""The network, exploration, loss and update of deep Q-learning."""

import math

import attrs
import torch
from torch import Tensor, nn

from rlplug import Trainer, UsageError, hookimpl, kit
from rlplug.kit import Batch, Choice, Seen, Update
from rlplug_dqn import Settings
from rlplug_dqn.replay import make_replay
from rlplug_dqn.values import value_shape, values_for

__all__ = ["Dqn", "QFunction", "build_networks", "make_replay", "make_trainer"]

MOST_REPORTED_ACTIONS = 32


@hookimpl
def build_networks(spec: kit.Spec, settings: Settings) -> kit.Networks:
    network = Dueling if settings.dueling else kit.Network
    return {"q": network(spec, settings.of("q"), spec.action_size, *value_shape(settings))}


@hookimpl
def make_trainer(spec: kit.Spec, settings: Settings, run: kit.Run) -> Trainer:
    network = run.network("q", spec.action_size, *value_shape(settings))
    return kit.ReplayLoop(run, Dqn(run, settings, QFunction(network, settings)))


class Dueling(nn.Module):
    """Q = V + A - mean A, from two heads of half the trunk's width (Wang et al., 2016)."""

    def __init__(self, spec: kit.Spec, settings: Settings, actions: int, *shape: int) -> None:
        super().__init__()
        self.shape, self.actions = shape, actions
        self.encoder = kit.Encoder(spec, settings)
        self.trunk = kit.mlp(self.encoder.size, None, settings)
        width = [self.encoder.size, *settings.hidden][-1]
        self.value = head(width, width, math.prod(shape), settings)
        self.advantage = head(width, width, actions * math.prod(shape), settings)

    def forward(self, obs: kit.Obs) -> Tensor:
        features = self.trunk(self.encoder(obs))
        value: Tensor = self.value(features).view(-1, 1, *self.shape)
        advantage: Tensor = self.advantage(features).view(-1, self.actions, *self.shape)
        return value + advantage - advantage.mean(1, keepdim=True)


def head(inputs: int, trunk_width: int, outputs: int, settings: Settings) -> nn.Module:
    activation = settings.activation if isinstance(settings.activation, str) else "relu"
    narrow = attrs.evolve(settings, hidden=(math.ceil(trunk_width / 2),), activation=activation)
    return kit.mlp(inputs, outputs, narrow)


class QFunction(nn.Module):
    """A network and the meaning of its outputs. Called, it is the greedy policy."""

    def __init__(self, network: nn.Module, settings: Settings) -> None:
        super().__init__()
        self.network, self.values = network, values_for(settings)

    def forward(self, seen: Seen) -> Tensor:
        return kit.greedy(self.preferences(seen), seen.mask)

    def preferences(self, seen: Seen) -> Tensor:
        return self.values.mean(self.outputs(seen))

    def outputs(self, seen: Seen) -> Tensor:
        outputs: Tensor = self.network(seen.obs)
        return outputs

    def output_for(self, seen: Seen, action: Tensor) -> Tensor:
        return kit.pick(self.outputs(seen), action)


def epsilon_schedule(settings: Settings) -> kit.Schedule:
    start, final, decay = settings.epsilon_start, settings.epsilon_final, settings.epsilon_decay
    falling = kit.linear(start, final, settings.epsilon_fraction)

    def epsilon(clock: kit.Clock) -> float:
        if settings.epsilon_solved is not None and clock.best_score >= settings.epsilon_solved:
            return final
        return falling(clock) if decay is None else max(start * decay**clock.episodes, final)

    return epsilon


class Dqn(kit.OffPolicyAgent):
    policy: QFunction

    def __init__(self, run: kit.Run, settings: Settings, q: QFunction) -> None:
        super().__init__()
        self.settings, self.learner, self.choices = settings, run.learner, run.spec.action_size
        self.policy, self.target = q, run.learner.target_of(q)
        self.epsilon = run.schedule(epsilon_schedule(settings))
        if settings.report_actions and self.choices > MOST_REPORTED_ACTIONS:
            raise UsageError(f"report_actions takes at most {MOST_REPORTED_ACTIONS} actions.")

    def act(self, seen: Seen) -> Choice:
        q = self.policy.values.mean(self.policy.outputs(seen))
        if self.settings.exploration == "softmax":
            return kit.Categorical(q / self.settings.temperature, seen.mask).sample()
        legal = torch.ones_like(q) if seen.mask is None else seen.mask.float()
        best = kit.greedy(q, seen.mask)[:, None] == torch.arange(self.choices, device=q.device)
        probs = self.epsilon * legal / legal.sum(1, keepdim=True) + (1 - self.epsilon) * best
        return kit.Categorical(probs.log(), probs > 0).sample()

    def q(self, seen: Seen, action: Tensor) -> Tensor:
        return self.policy.values.mean(self.policy.output_for(seen, action))

    @torch.no_grad()
    def ahead(self, batch: Batch) -> Tensor:
        """The target network's output for each row's next action."""
        seen = batch.next_seen
        if self.settings.sarsa:
            # Where none was played, a draw from the acting policy has the same expectation.
            drawn = self.act(seen).action
            action = batch.extra["next_action"].where(batch.extra["has_next_action"], drawn)
        elif self.settings.double:
            action = self.policy(seen)
        else:
            outputs = self.target.outputs(seen)
            return kit.pick(outputs, kit.greedy(self.target.values.mean(outputs), seen.mask))
        return self.target.output_for(seen, action)

    def critic_loss(self, batch: Batch) -> Tensor:
        ahead = self.ahead(batch)
        return self.policy.values.loss(
            self.policy.output_for(batch.seen, batch.action), ahead, batch
        )[0]

    def update(self, batch: Batch) -> Update:
        ahead = self.ahead(batch)
        now = self.policy.output_for(batch.seen, batch.action)
        loss, priority = self.policy.values.loss(now, ahead, batch)
        self.learner.descend("critic", loss, batch, "q")
        self.learner.update_targets()
        metrics = {"q": self.policy.values.mean(now), "reward": batch.reward}
        if self.settings.exploration == "epsilon":
            metrics["epsilon"] = self.epsilon
        if self.settings.report_actions:
            metrics |= {f"action_{a}": batch.action == a for a in range(self.choices)}
        return Update(priority=priority, metrics=metrics)
