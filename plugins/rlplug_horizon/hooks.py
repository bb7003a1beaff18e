"""What a Horizon run does beyond its algorithm's settings."""

import logging
from collections.abc import Generator, Mapping
from typing import Any

import torch
from torch import nn

from rlplug import Trainer, UsageError, hookimpl, kit
from rlplug_horizon import Settings

log = logging.getLogger("rlplug.horizon")


@hookimpl(wrapper=True)
def make_trainer(run: kit.Run) -> Generator[None, Trainer, Trainer]:
    trainer = yield
    settings = run.settings_of(Settings)
    if settings.expect_gpu and run.collects and not torch.cuda.is_available():
        log.warning("use_gpu is set, but there is no GPU: running on the CPU.")
    if settings.needs_data and run.collects:
        log.warning(f"Not applied without --data: {', '.join(settings.needs_data)}.")
    if settings.solved_at is None:
        return trainer
    if not isinstance(trainer, kit.ReplayLoop):
        raise UsageError("horizon.solved_at needs an algorithm that learns from replay.")
    return WindingDown(trainer, run.clock, settings)


class WindingDown:
    """Once an evaluation solves the task, shortens the budget and may end the updates."""

    def __init__(self, loop: kit.ReplayLoop, clock: kit.Clock, settings: Settings) -> None:
        self._loop, self._clock, self._settings = loop, clock, settings
        self._solved_after: int | None = None  # episodes

    @property
    def policy(self) -> nn.Module:
        return self._loop.policy

    def start(self) -> None:
        self._loop.start()
        self._wind_down()

    def advance(self, steps: int) -> None:
        # Evaluations fall between calls, so the first step after one already sees its score.
        clock, bar = self._clock, self._settings.solved_at
        if self._solved_after is None and bar is not None and clock.best_score >= bar:
            log.info(f"Solved at step {clock.steps:,}, after {clock.episodes:,} episodes.")
            self._solved_after = clock.episodes
            self._wind_down()
        self._loop.advance(steps)

    def state_dict(self) -> dict[str, Any]:
        return {"loop": self._loop.state_dict(), "solved_after": self._solved_after}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._loop.load_state_dict(state["loop"])
        self._solved_after = state["solved_after"]

    def _wind_down(self) -> None:
        if self._solved_after is None:
            return
        if (more := self._settings.episodes_after_solved) is not None:
            last = max(self._solved_after + more, 1)  # a budget is never 0
            self._clock.max_episodes = min(self._clock.max_episodes, last)
        if not self._settings.train_after_solved:
            self._loop.learning = False
