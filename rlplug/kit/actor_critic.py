"""What policy-gradient algorithms share: a stochastic actor and a critic of states."""

import torch
from torch import Tensor, nn

from rlplug.envs.spec import Spec
from rlplug.kit.batch import Choice, Obs, Seen
from rlplug.kit.distributions import Stochastic, distribution_size
from rlplug.kit.loops import OnPolicyAgent
from rlplug.kit.networks import Network
from rlplug.kit.run import Run
from rlplug.settings import RolloutSettings


class ActorCritic(OnPolicyAgent):
    """Acts and values with the networks `actor` and `critic`. A subclass adds `update`."""

    policy: Stochastic

    def __init__(self, run: Run) -> None:
        super().__init__()
        self.policy = Stochastic(run.network("actor", distribution_size(run.spec)), run.spec)
        self.critic = run.network("critic")

    def act(self, seen: Seen) -> Choice:
        return self.policy.distribution(seen).sample()

    def value(self, obs: Obs) -> Tensor:
        values: Tensor = self.critic(obs)
        return values


class FreeLogStd(nn.Module):
    """Gaussian parameters from a network of means and one learned deviation for all states."""

    def __init__(self, means: nn.Module, size: int, log_std: float) -> None:
        super().__init__()
        self.means, self.log_std = means, nn.Parameter(torch.full((size,), log_std))

    def forward(self, obs: Obs) -> Tensor:
        means = self.means(obs)
        return torch.cat([means, self.log_std.expand_as(means)], -1)


def actor_and_critic(spec: Spec, settings: RolloutSettings) -> dict[str, nn.Module]:
    """A policy-gradient method's networks: a near-uniform `actor` and a state-value `critic`."""
    actor: nn.Module = Network(spec, settings.of("actor"), spec.action_size, last_gain=0.01)
    if distribution_size(spec) > spec.action_size:
        if settings.squash_mean and spec.action_kind == "continuous":
            actor = nn.Sequential(actor, nn.Tanh())
        actor = FreeLogStd(actor, spec.action_size, settings.log_std)
    return {"actor": actor, "critic": Network(spec, settings.of("critic"))}
