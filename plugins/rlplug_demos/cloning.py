"""The behaviour-cloning loss with a Q-filter (Nair et al., 2018)."""

from collections.abc import Callable, Generator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rlplug import ReplaySettings, UsageError, hookimpl, kit
from rlplug.envs import Array
from rlplug_demos import CloningSettings
from rlplug_demos.needs import has_actor, require_fit


@hookimpl
def loss_terms(
    agent: kit.Agent, settings: ReplaySettings, run: kit.Run
) -> dict[str, Callable[[kit.Batch], Tensor]]:
    critic, own = require_fit("cloning", agent, run), run.settings_of(CloningSettings)
    rows, metrics, discrete = _rows(settings, own), run.metrics, bool(run.spec.choices)
    # Where the policy is the argmax of Q, no other action could pass the filter.
    filtered = own.q_filter and has_actor(run)
    policy: Any = agent.policy

    def cloning_loss(batch: kit.Batch) -> Tensor:
        seen, shown = _first(batch.seen, rows), batch.action[:rows]
        action = policy(seen)
        if discrete:
            loss = -kit.Categorical(policy.preferences(seen), seen.mask).log_prob(shown)
        else:
            loss = (action - shown).square().sum(1)
        with torch.no_grad():
            value = critic.q(seen, shown)
            passes = value > critic.q(seen, action) if filtered else torch.ones_like(value) > 0
        metrics.add("cloning_error", loss)
        metrics.add("cloning_share", passes)
        weight = own.weight * value.abs().mean() if own.relative else own.weight
        return weight * (passes * loss).mean()

    return {"actor" if has_actor(run) else "critic": cloning_loss}


@hookimpl(wrapper=True)
def make_replay(settings: ReplaySettings, run: kit.Run) -> Generator[None, kit.Replay, kit.Replay]:
    rows = _rows(settings, run.settings_of(CloningSettings))
    return DemosFirst((yield), rows, len(run.demos["reward"]))


class DemosFirst(kit.ReplayWrapper):
    """The first `rows` of every batch are demonstrations."""

    def __init__(self, inner: kit.Replay, rows: int, demos: int) -> None:
        super().__init__(inner)
        self._rows, self._demos = rows, demos

    def pick(self, size: int, rng: np.random.Generator) -> tuple[Array, Array]:
        slots, weights = self.inner.pick(size - self._rows, rng)
        shown = rng.integers(self._demos, size=self._rows)
        usual = np.full(self._rows, weights.mean())  # prioritised weights are mostly far below 1
        return np.concatenate([shown, slots]), np.concatenate([usual, weights])


def _rows(settings: ReplaySettings, own: CloningSettings) -> int:
    rows = own.rows or max(settings.batch_size // 4, 1)
    if rows >= settings.batch_size:
        raise UsageError(f"cloning.rows ({rows}) must be below batch_size ({settings.batch_size}).")
    return rows


def _first(seen: kit.Seen, rows: int) -> kit.Seen:
    def cut(part: Any) -> Any:
        if isinstance(part, dict):
            return {key: cut(array) for key, array in part.items()}
        return None if part is None else part[:rows]

    return kit.Seen(*map(cut, seen))
