"""Learning from demonstrations in replay: DDPGfD (Vecerik et al., 2017) for any critic."""

from collections.abc import Callable, Generator

import numpy as np
import torch
from torch import Tensor

from rlplug import ReplaySettings, Trainer, UsageError, hookimpl, kit
from rlplug.envs import Array
from rlplug_demos import FdSettings
from rlplug_demos.needs import has_actor, require_fit

_ACTOR_LOSSES = "fd/actor_losses"


@hookimpl
def loss_terms(
    agent: kit.Agent, settings: ReplaySettings, run: kit.Run
) -> dict[str, Callable[[kit.Batch], Tensor]]:
    critic, own = require_fit("fd", agent, run), run.settings_of(FdSettings)
    actor_losses = run.keep(_ACTOR_LOSSES, torch.zeros(settings.batch_size))

    def n_step_loss(batch: kit.Batch) -> Tensor:
        return own.n_step_weight * critic.critic_loss(batch.spanning[own.n_step])

    @torch.no_grad()
    def note_actor_losses(batch: kit.Batch) -> Tensor:
        actor_losses.copy_(-critic.q(batch.seen, critic.policy(batch.seen)))
        return batch.reward.new_zeros(())

    if own.actor_priority and not has_actor(run):
        raise UsageError("fd.actor_priority needs an algorithm with an actor.")
    if own.n_step_weight and settings.reservoir:
        raise UsageError("A reservoir keeps single steps, so it needs fd.n_step_weight=0.")
    terms = {"critic": n_step_loss} if own.n_step_weight else {}
    return terms | ({"actor": note_actor_losses} if own.actor_priority else {})


# Innermost, so that other add-ons see a prioritised replay whatever the order of --with.
@hookimpl(wrapper=True, trylast=True)
def make_replay(settings: ReplaySettings, run: kit.Run) -> Generator[None, kit.Replay, kit.Replay]:
    replay = yield
    replay = replay if settings.prioritized else kit.prioritized(replay, settings, run)
    actor_losses = run.parts[_ACTOR_LOSSES].numpy()
    return Favoured(replay, run.settings_of(FdSettings), len(run.demos["reward"]), actor_losses)


@hookimpl(wrapper=True, trylast=True)
def make_trainer(run: kit.Run) -> Generator[None, Trainer, Trainer]:
    loop, own = (yield), run.settings_of(FdSettings)
    if not isinstance(loop, kit.ReplayLoop):
        raise UsageError("fd needs an algorithm that runs on kit.ReplayLoop.")
    loop.pretraining = own.pretrain
    if own.n_step_weight:
        loop.spans.add(own.n_step)
    return loop


class Favoured(kit.ReplayWrapper):
    """Priority = error + actor_priority * actor loss ** 2, plus demo_priority for a demo."""

    def __init__(
        self, inner: kit.Replay, settings: FdSettings, demos: int, actor_losses: Array
    ) -> None:
        super().__init__(inner)
        self._settings, self._demos, self._actor_losses = settings, demos, actor_losses

    def prioritize(self, slots: Array, errors: Array) -> None:
        bonus = self._settings.demo_priority * (slots < self._demos)
        bonus += self._settings.actor_priority * self._actor_losses**2
        self._actor_losses[:] = 0  # a delayed actor has none for the next batch
        self.inner.prioritize(slots, np.abs(errors) + bonus)
