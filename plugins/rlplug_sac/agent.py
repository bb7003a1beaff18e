"""Networks, losses and update of soft actor-critic."""

import abc
import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from rlplug import Trainer, hookimpl, kit
from rlplug.kit import Batch, Choice, Seen, Update
from rlplug_sac import Settings

DISCRETE_ENTROPY_SHARE = 0.3  # of a uniform policy's entropy


@hookimpl
def build_networks(spec: kit.Spec, settings: Settings) -> kit.Networks:
    def q_network() -> nn.Module:
        if spec.choices:
            return kit.Network(spec, settings.of("critic"), spec.action_size)
        return kit.Network(spec, settings.of("critic"), action_size=spec.action_size)

    networks: kit.Networks = {
        "actor": kit.Network(spec, settings.of("actor"), kit.distribution_size(spec)),
        "critic": kit.Ensemble(q_network() for _ in range(settings.critics)),
    }
    if settings.value_network:
        networks["value"] = kit.Network(spec, settings.of("value"))
    if settings.learn_alpha:
        networks["temperature"] = LogAlpha(settings.alpha)
    return networks


@hookimpl
def make_trainer(spec: kit.Spec, settings: Settings, run: kit.Run) -> Trainer:
    agent = (DiscreteSac if spec.choices else ContinuousSac)(run, settings)
    delayed = [agent.update_critic] * (settings.actor_every - 1)
    return kit.ReplayLoop(run, agent, cycle=[*delayed, agent.update])


class LogAlpha(nn.Module):
    def __init__(self, alpha: float) -> None:
        super().__init__()
        self.log_alpha = nn.Parameter(torch.tensor(math.log(alpha)))

    def forward(self) -> Tensor:
        return self.log_alpha


class Outlook(NamedTuple):
    """The current policy in each row's state. All are [rows]."""

    q: Tensor  # the expected value of its action
    entropy: Tensor
    actor_loss: Tensor


class Sac(kit.OffPolicyAgent):
    def __init__(self, run: kit.Run, settings: Settings, critic: nn.Module) -> None:
        super().__init__()
        self.settings, self.learner, self.critic = settings, run.learner, critic
        self.actor = run.network("actor", kit.distribution_size(run.spec))
        self.value = run.network("value") if settings.value_network else None
        self.target = run.learner.target_of(critic if self.value is None else self.value)
        fixed = LogAlpha(settings.alpha).requires_grad_(False)
        self.log_alpha = run.role("temperature") if settings.learn_alpha else fixed

    @abc.abstractmethod
    def all_q(self, seen: Seen, action: Tensor) -> Tensor:
        """[rows, critics]"""

    @abc.abstractmethod
    def outlook(self, critic: nn.Module, seen: Seen) -> Outlook: ...

    @abc.abstractmethod
    def default_entropy(self, batch: Batch) -> Tensor | float: ...

    @property
    def alpha(self) -> Tensor:
        log_alpha: Tensor = self.log_alpha()
        return log_alpha.detach().exp()

    def join(self, values: Tensor) -> Tensor:
        return values.amin(1) if self.settings.critic_reduction == "min" else values.mean(1)

    def q(self, seen: Seen, action: Tensor) -> Tensor:
        return self.join(self.all_q(seen, action))

    def soft_value(self, outlook: Outlook) -> Tensor:
        """V(s) = E[Q(s, a) - alpha log pi(a|s)]"""
        if not self.settings.value_entropy:
            return outlook.q
        entropy, clip = outlook.entropy, self.settings.log_prob_clip
        return outlook.q + self.alpha * (entropy if clip is None else entropy.clamp(-clip, clip))

    def td_errors(self, batch: Batch) -> Tensor:
        """Q(s, a) - (r + discount V(s')), for each critic. [rows, critics]"""
        with torch.no_grad():
            if self.value is None:
                next_value = self.soft_value(self.outlook(self.target, batch.next_seen))
            else:
                next_value = self.target(batch.next_obs)
            goal = batch.reward + batch.discount * next_value
        return self.all_q(batch.seen, batch.action) - goal[:, None]

    def critic_loss(self, batch: Batch) -> Tensor:
        return kit.regression_loss(self.td_errors(batch), self.settings.loss).sum(1)

    def update_critic(self, batch: Batch) -> Update:
        errors = self.td_errors(batch)
        self.learner.descend(
            "critic", kit.regression_loss(errors, self.settings.loss).sum(1), batch
        )
        return Update(priority=errors.abs().mean(1))

    def update(self, batch: Batch) -> Update:
        priority = self.update_critic(batch).priority
        outlook = self.outlook(self.critic, batch.seen)
        if self.value is not None:
            goal = self.soft_value(outlook).detach()
            self.learner.descend(
                "value", F.mse_loss(self.value(batch.obs), goal, reduction="none"), batch
            )
        self.learner.descend("actor", outlook.actor_loss, batch)
        if self.settings.learn_alpha:
            wanted = self.settings.target_entropy
            surplus = outlook.entropy - (self.default_entropy(batch) if wanted is None else wanted)
            self.learner.descend("temperature", self.log_alpha() * surplus.detach(), batch)
        self.learner.update_targets()
        metrics = {"alpha": self.alpha, "entropy": outlook.entropy, "q": outlook.q}
        return Update(priority=priority, metrics=metrics)


class SquashedMean(nn.Module):
    def __init__(self, actor: nn.Module) -> None:
        super().__init__()
        self.actor = actor

    def forward(self, seen: Seen) -> Tensor:
        return kit.Gaussian(self.actor(seen.obs)).mean.tanh()


class ContinuousSac(Sac):
    """Expectations over actions are taken from one reparameterised sample."""

    def __init__(self, run: kit.Run, settings: Settings) -> None:
        action = torch.zeros(run.spec.action_size)
        super().__init__(run, settings, run.network("critic", settings.critics, extra=action))
        self.policy = SquashedMean(self.actor)

    def act(self, seen: Seen) -> Choice:
        return kit.squash(kit.Gaussian(self.actor(seen.obs)).sample())

    def all_q(self, seen: Seen, action: Tensor) -> Tensor:
        values: Tensor = self.critic(seen.obs, action)
        return values

    def outlook(self, critic: nn.Module, seen: Seen) -> Outlook:
        settings, normal = self.settings, kit.Gaussian(self.actor(seen.obs))
        unbounded = normal.sample()
        action, log_prob = kit.squash(unbounded)
        q = self.join(critic(seen.obs, action))
        loss = self.alpha * log_prob - q
        if settings.mean_penalty or settings.std_penalty or settings.sample_penalty:
            loss = loss + settings.mean_penalty * normal.mean.square().mean(1)
            loss = loss + settings.std_penalty * (2 * normal.log_std).exp().mean(1)
            loss = loss + settings.sample_penalty * unbounded.action.square().sum(1)
        return Outlook(q, -log_prob, loss)

    def default_entropy(self, batch: Batch) -> float:
        return -batch.action.shape[1]


class DiscreteSac(Sac):
    """Critics value every action at once, so expectations are exact."""

    def __init__(self, run: kit.Run, settings: Settings) -> None:
        self.choices = run.spec.action_size
        super().__init__(run, settings, run.network("critic", settings.critics, self.choices))
        self.policy = kit.Stochastic(self.actor, run.spec)

    def act(self, seen: Seen) -> Choice:
        return kit.Categorical(self.actor(seen.obs), seen.mask).sample()

    def all_q(self, seen: Seen, action: Tensor) -> Tensor:
        return kit.pick(self.critic(seen.obs).transpose(1, 2), action)

    def outlook(self, critic: nn.Module, seen: Seen) -> Outlook:
        policy = kit.Categorical(self.actor(seen.obs), seen.mask)
        with torch.no_grad():
            values = self.join(critic(seen.obs))
        q, entropy = (policy.probs * values).sum(1), policy.entropy()
        if self.settings.discrete_actor == "kl":
            return Outlook(q, entropy, -q - self.alpha * entropy)
        # The same optimum, but the gradient does not vanish for an action the policy has given up.
        best = kit.Categorical(values / self.alpha, seen.mask)
        return Outlook(q, entropy, -(best.probs * policy.log_probs).sum(1))

    def default_entropy(self, batch: Batch) -> Tensor | float:
        most = math.log(self.choices) if batch.mask is None else batch.mask.sum(1).log()
        return DISCRETE_ENTROPY_SHARE * most
