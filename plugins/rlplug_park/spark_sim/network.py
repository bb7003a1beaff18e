"""Networks for any number of rows: one small network judges each stage, given the cluster's load.

They scale their own inputs, since statistics for each row would tell the rows apart.
"""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from rlplug import Settings, kit
from rlplug_park.spark_sim import (
    DURATION,
    ELIGIBLE,
    EXECUTORS,
    HOME,
    NEED,
    OFFERED,
    READY,
    RIVALS,
    WORK,
)

_FEATURES = 10


def fits(spec: kit.Spec) -> bool:
    return spec.masked and spec.leaves[-1].key == "stages"


def _describe(obs: Mapping[str, Tensor]) -> tuple[Tensor, Tensor]:
    """Features of about unit size [batch, rows, features], and each row's weight in a mean."""
    rows = obs["stages"]
    eligible = rows[..., ELIGIBLE]
    weight = eligible / eligible.sum(1, keepdim=True).clamp(min=1)
    work = (rows[..., WORK] / 1e4).log1p()
    features = [
        rows[..., HOME] * 2,
        rows[..., READY] * 2 - 1,
        work - 3,
        work - (work * weight).sum(1, keepdim=True),
        (rows[..., NEED] * rows[..., DURATION] / 1e3).log1p() / 2 - 2,
        rows[..., NEED].log1p() / 2 - 1.5,
        rows[..., EXECUTORS].log1p() - 1,
        rows[..., EXECUTORS] / 10 - 0.5,
        rows[..., OFFERED].log1p() - 1.5,
        rows[..., RIVALS].log1p() - 2,
    ]
    return torch.stack(features, -1), weight


class Actor(nn.Module):
    """A logit for each row and number of executors. The last, for none, is never a choice."""

    def __init__(self, spec: kit.Spec, settings: Settings) -> None:
        super().__init__()
        limit = (spec.action_size - 1) // spec.leaves[-1].shape[0]
        self.score = kit.mlp(_FEATURES, 1 + limit, settings, last_gain=0.01)

    def forward(self, obs: Mapping[str, Tensor]) -> Tensor:
        scores = self.score(_describe(obs)[0])
        # A row's own score is shared by its counts, so what one count teaches serves them all.
        logits = (scores[..., :1] + scores[..., 1:]).flatten(1)
        return nn.functional.pad(logits, (0, 1))


class Critic(nn.Module):
    def __init__(self, spec: kit.Spec, settings: Settings) -> None:
        super().__init__()
        width = settings.hidden[0] if settings.hidden else _FEATURES
        self.embed = kit.mlp(_FEATURES, None, settings, slice(1))
        self.value = kit.mlp(2 * width, 1, settings)

    def forward(self, obs: Mapping[str, Tensor]) -> Tensor:
        features, weight = _describe(obs)
        # What lies ahead depends on the jobs that wait, and on those that hold the executors.
        held = obs["stages"][..., EXECUTORS] * weight.sign()
        weights = torch.stack([weight, held / held.sum(1, keepdim=True).clamp(min=1)], 1)
        values: Tensor = self.value((weights @ self.embed(features)).flatten(1))
        return values[:, 0]
