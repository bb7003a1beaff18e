"""The platform's own answers to hooks, used when no plugin of a run gives another."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from torch import nn
from torch.optim import Optimizer

from rlplug.envs.spec import Spec
from rlplug.kit.clock import linear
from rlplug.kit.inputs import is_image
from rlplug.kit.optimizers import optimizer_for
from rlplug.kit.replay import Buffer, Logged, Prioritized, Replay, Reservoir, WithDemos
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
    replay: Any = Logged(run.data, settings.n_step) if run.data else _buffer(spec, settings, run)
    if run.demos:
        # What an algorithm notes beside its own steps is unknown for these, so it is 0.
        rows, like = len(run.demos["reward"]), run.data or run.collector.transition
        blank = {name: np.zeros((rows, *a.shape[1:]), a.dtype) for name, a in like.items()}
        replay = WithDemos(replay, Logged(blank | dict(run.demos), settings.n_step))
    return prioritized(replay, settings, run) if settings.prioritized else replay


def prioritized(replay: Replay, settings: ReplaySettings, run: Run) -> Replay:
    """`replay`, picked from as `priority_alpha` and `priority_beta` say."""
    beta, clock = linear(settings.priority_beta, 1.0), run.clock
    return Prioritized(replay, settings.priority_alpha, lambda: beta(clock))


def _buffer(spec: Spec, settings: ReplaySettings, run: Run) -> Buffer:
    example, size, steps = run.collector.transition, settings.buffer_size, run.clock.max_steps
    if settings.reservoir:
        return Reservoir(example, size, run.rng("reservoir"), steps)
    layout = settings.image_layout
    images = {leaf.column: spec.frames for leaf in spec.leaves if is_image(leaf, spec, layout)}
    return Buffer(example, size, settings.n_step, images, steps)
