"""What algorithms and add-ons are built from. Every name here is public."""

from torch import nn
from torch.optim import Optimizer

from rlplug.envs.spec import Spec
from rlplug.kit.actor_critic import ActorCritic, actor_and_critic
from rlplug.kit.batch import Batch, Choice, Obs, Seen, Update
from rlplug.kit.clock import Clock, Schedule, linear
from rlplug.kit.defaults import prioritized
from rlplug.kit.distributions import (
    Categorical,
    Distribution,
    Gaussian,
    MultiCategorical,
    Stochastic,
    distribution_size,
    greedy,
    pick,
    squash,
)
from rlplug.kit.inputs import input_shapes
from rlplug.kit.learner import Learner
from rlplug.kit.loops import Agent, OffPolicyAgent, OnPolicyAgent, ReplayLoop, RolloutLoop
from rlplug.kit.losses import regression_loss
from rlplug.kit.networks import Encoder, Ensemble, Network, NoisyLinear, mlp
from rlplug.kit.optimizers import optimizer_for
from rlplug.kit.replay import Buffer, Prioritized, Replay, ReplayWrapper
from rlplug.kit.run import Run

Networks = dict[str, nn.Module]
Optimizers = dict[str, Optimizer]

__all__ = [
    "ActorCritic",
    "Agent",
    "Batch",
    "Buffer",
    "Categorical",
    "Choice",
    "Clock",
    "Distribution",
    "Encoder",
    "Ensemble",
    "Gaussian",
    "Learner",
    "MultiCategorical",
    "Network",
    "Networks",
    "NoisyLinear",
    "Obs",
    "OffPolicyAgent",
    "OnPolicyAgent",
    "Optimizers",
    "Prioritized",
    "Replay",
    "ReplayLoop",
    "ReplayWrapper",
    "RolloutLoop",
    "Run",
    "Schedule",
    "Seen",
    "Spec",
    "Stochastic",
    "Update",
    "actor_and_critic",
    "distribution_size",
    "greedy",
    "input_shapes",
    "linear",
    "mlp",
    "optimizer_for",
    "pick",
    "prioritized",
    "regression_loss",
    "squash",
]
