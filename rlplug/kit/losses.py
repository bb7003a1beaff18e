"""Losses that several algorithms offer by name."""

from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor


def regression_loss(error: Tensor, kind: Literal["mse", "huber"]) -> Tensor:
    """Element by element. Huber's is half the square up to an error of 1, and linear beyond."""
    if kind == "mse":
        return error.square()
    return F.huber_loss(error, torch.zeros_like(error), reduction="none")
