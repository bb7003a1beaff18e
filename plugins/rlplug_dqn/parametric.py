"""Q(s, a) for actions that are feature vectors. In a plain Discrete space they are one-hot.

Networks take observations and candidates [rows, count, features], and give [rows, count, ...].
"""

import math

import attrs
import torch
from torch import Tensor, nn

from rlplug import Trainer, hookimpl, kit
from rlplug.kit import Batch, Seen, Update
from rlplug_dqn import ParametricSettings as Settings
from rlplug_dqn.agent import Dqn, QFunction, head
from rlplug_dqn.replay import make_replay
from rlplug_dqn.values import value_shape

__all__ = ["build_networks", "make_replay", "make_trainer"]


@hookimpl
def build_networks(spec: kit.Spec, settings: Settings) -> kit.Networks:
    kind = Dueling if settings.dueling else Factorized if settings.factorized else Plain
    networks: kit.Networks = {"q": kind(spec, settings.of("q"), *value_shape(settings))}
    if settings.reward_network:
        networks["reward"] = Plain(spec, settings.of("reward"))
    if settings.bcq_threshold is not None:
        networks["imitator"] = Plain(spec, settings.of("imitator"))
    return networks


@hookimpl
def make_trainer(settings: Settings, run: kit.Run) -> Trainer:
    return kit.ReplayLoop(run, ParametricDqn(run, settings))


def features_of(spec: kit.Spec) -> int:
    return spec.action_features or spec.action_size


def each_pair(network: nn.Module, state: Tensor, candidates: Tensor, *shape: int) -> Tensor:
    """`network` on every state joined to each of its candidates."""
    count = candidates.shape[1]
    pairs = torch.cat([state[:, None].expand(-1, count, -1), candidates], -1)
    outputs: Tensor = network(pairs.flatten(0, 1))
    return outputs.view(-1, count, *shape)


class Plain(nn.Module):
    def __init__(self, spec: kit.Spec, settings: Settings, *shape: int) -> None:
        super().__init__()
        self.shape, self.encoder = shape, kit.Encoder(spec, settings)
        self.mlp = kit.mlp(self.encoder.size + features_of(spec), math.prod(shape), settings)

    def forward(self, obs: kit.Obs, candidates: Tensor) -> Tensor:
        return each_pair(self.mlp, self.encoder(obs), candidates, *self.shape)


class Dueling(nn.Module):
    """Q = V(h) + A(h, a). No mean is subtracted, as the list of actions varies."""

    def __init__(self, spec: kit.Spec, settings: Settings, *shape: int) -> None:
        super().__init__()
        self.shape, self.encoder = shape, kit.Encoder(spec, settings)
        self.trunk = kit.mlp(self.encoder.size, None, settings)
        width = [self.encoder.size, *settings.hidden][-1]
        self.value = head(width, width, math.prod(shape), settings)
        self.advantage = head(width + features_of(spec), width, math.prod(shape), settings)

    def forward(self, obs: kit.Obs, candidates: Tensor) -> Tensor:
        features = self.trunk(self.encoder(obs))
        value: Tensor = self.value(features).view(-1, 1, *self.shape)
        return value + each_pair(self.advantage, features, candidates, *self.shape)


class Factorized(nn.Module):
    """Q = <f(s), g(a)>"""

    def __init__(self, spec: kit.Spec, settings: Settings, *shape: int) -> None:
        super().__init__()
        self.shape = shape
        self.state = kit.Network(spec, settings, math.prod(shape), settings.embedding)
        activation = settings.activation if isinstance(settings.activation, str) else "relu"
        own = attrs.evolve(settings, hidden=settings.action_hidden, activation=activation)
        self.action = kit.mlp(features_of(spec), settings.embedding, own)

    def forward(self, obs: kit.Obs, candidates: Tensor) -> Tensor:
        actions = self.action(candidates.flatten(0, 1)).unflatten(0, (-1, candidates.shape[1]))
        products: Tensor = (self.state(obs)[:, None] * actions[:, :, None]).sum(-1)
        return products.view(-1, candidates.shape[1], *self.shape)


class ParametricQ(QFunction):
    one_hot: Tensor

    def __init__(
        self, network: nn.Module, imitator: nn.Module | None, spec: kit.Spec, settings: Settings
    ) -> None:
        super().__init__(network, imitator, settings)
        self.register_buffer(
            "one_hot", torch.eye(0 if spec.action_features else spec.action_size), False
        )

    def candidates(self, seen: Seen) -> Tensor:
        if seen.candidates is not None:
            return seen.candidates
        some = seen.obs if isinstance(seen.obs, Tensor) else next(iter(seen.obs.values()))
        return self.one_hot.expand(some.shape[0], -1, -1)

    def chosen(self, seen: Seen, action: Tensor) -> Tensor:
        """The features of each row's action, as a list of one candidate."""
        return kit.pick(self.candidates(seen), action)[:, None]

    def for_each_action(self, network: nn.Module, seen: Seen) -> Tensor:
        outputs: Tensor = network(seen.obs, self.candidates(seen))
        return outputs

    def output_for(self, seen: Seen, action: Tensor) -> Tensor:
        outputs: Tensor = self.network(seen.obs, self.chosen(seen, action))
        return outputs[:, 0]


class ParametricDqn(Dqn):
    policy: ParametricQ

    def __init__(self, run: kit.Run, settings: Settings) -> None:
        two = torch.zeros(2, features_of(run.spec))
        network = run.network("q", 2, *value_shape(settings), extra=two)
        constrained = settings.bcq_threshold is not None
        imitator = run.network("imitator", 2, extra=two) if constrained else None
        super().__init__(run, settings, ParametricQ(network, imitator, run.spec, settings))
        self.reward = run.network("reward", 2, extra=two) if settings.reward_network else None

    def update(self, batch: Batch) -> Update:
        update = super().update(batch)
        if self.reward is None:
            return update
        predicted = self.reward(batch.obs, self.policy.chosen(batch.seen, batch.action))[:, 0]
        self.learner.descend("reward", (predicted - batch.reward).square(), batch)
        return attrs.evolve(update, metrics={**update.metrics, "predicted_reward": predicted})
