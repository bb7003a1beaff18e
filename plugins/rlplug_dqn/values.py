"""Three ways to hold an action's value. Networks give [rows, actions, *shape]."""

import torch
from torch import Tensor, nn

from rlplug import kit
from rlplug_dqn import Settings


class Scalar(nn.Module):
    """The mean return (Mnih et al., 2015)."""

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.kind = settings.loss

    def mean(self, outputs: Tensor) -> Tensor:
        return outputs

    def loss(self, now: Tensor, ahead: Tensor, batch: kit.Batch) -> tuple[Tensor, Tensor]:
        """The loss and the priority of each row, from the outputs for its action and the next."""
        error = now - (batch.reward + batch.discount * ahead)
        return kit.regression_loss(error, self.kind), error.abs()


class Categorical(nn.Module):
    """Logits over evenly spaced returns (Bellemare et al., 2017)."""

    atoms: Tensor

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.register_buffer(
            "atoms", torch.linspace(settings.v_min, settings.v_max, settings.atoms)
        )

    def mean(self, outputs: Tensor) -> Tensor:
        return (outputs.softmax(-1) * self.atoms).sum(-1)

    def project(self, probs: Tensor, reward: Tensor, discount: Tensor) -> Tensor:
        """The distribution of reward + discount * Z, back on the atoms. [rows, atoms]

        Each atom takes mass in proportion to its nearness, so a value on an atom loses none.
        """
        atoms, count = self.atoms, len(self.atoms)
        moved = reward[:, None] + discount[:, None] * atoms
        place = ((moved - atoms[0]) * ((count - 1) / (atoms[-1] - atoms[0]))).clamp(0, count - 1)
        nearness = (1 - (place[:, :, None] - torch.arange(count).to(place)).abs()).relu()
        return (probs[:, :, None] * nearness).sum(1)

    def loss(self, now: Tensor, ahead: Tensor, batch: kit.Batch) -> tuple[Tensor, Tensor]:
        goal = self.project(ahead.softmax(-1), batch.reward, batch.discount)
        cross_entropy = -(goal * now.log_softmax(-1)).sum(-1)
        return cross_entropy, cross_entropy


class Quantile(nn.Module):
    """Evenly spaced quantiles of the return (Dabney et al., 2018)."""

    levels: Tensor

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.register_buffer("levels", (torch.arange(settings.atoms) + 0.5) / settings.atoms)

    def mean(self, outputs: Tensor) -> Tensor:
        return outputs.mean(-1)

    def loss(self, now: Tensor, ahead: Tensor, batch: kit.Batch) -> tuple[Tensor, Tensor]:
        """The mean over i and j of |level_i - [u < 0]| Huber(u), with u = goal_j - now_i."""
        goal = batch.reward[:, None] + batch.discount[:, None] * ahead
        error = goal[:, :, None] - now[:, None, :]
        tilt = torch.where(error < 0, 1 - self.levels, self.levels)
        loss = (tilt * kit.regression_loss(error, "huber")).mean(1).mean(1)
        return loss, loss


Values = Scalar | Categorical | Quantile


def values_for(settings: Settings) -> Values:
    kinds: dict[str, type[Values]] = {
        "scalar": Scalar,
        "categorical": Categorical,
        "quantile": Quantile,
    }
    return kinds[settings.values](settings)


def value_shape(settings: Settings) -> tuple[int, ...]:
    return () if settings.values == "scalar" else (settings.atoms,)
