"""The platform's own answers to hooks, used when no plugin of a run gives another."""

from collections.abc import Mapping

from torch import nn
from torch.optim import Optimizer

from rlplug.envs.spec import Spec
from rlplug.kit.clock import linear
from rlplug.kit.inputs import is_image
from rlplug.kit.optimizers import optimizer_for
from rlplug.kit.replay import Buffer, Prioritized, Replay
from rlplug.kit.run import Run
from rlplug.settings import ReplaySettings, Settings
from rlplug_core.hooks import hookimpl


@hookimpl
def build_optimizers(networks: Mapping[str, nn.Module], settings: Settings) -> dict[str, Optimizer]:
    return {
        role: optimizer_for(network, settings.of(role))
        for role, network in networks.items()
        if any(weight.requires_grad for weight in network.parameters())
    }


@hookimpl
def make_replay(spec: Spec, settings: ReplaySettings, run: Run) -> Replay:
    layout, clock = settings.image_layout, run.clock
    images = {leaf.column: spec.frames for leaf in spec.leaves if is_image(leaf, spec, layout)}
    example = run.collector.transition
    buffer = Buffer(example, settings.buffer_size, settings.n_step, images, clock.max_steps)
    if not settings.prioritized:
        return buffer
    beta = linear(settings.priority_beta, 1.0)
    return Prioritized(buffer, settings.priority_alpha, lambda: beta(clock))
