"""Targets over several steps. Only a termination stops the bootstrap; a truncation does not."""

import numba
import numpy as np
import torch
from torch import Tensor

from rlplug.envs.simulator import Array


def multi_step(
    reward: Tensor, terminated: Tensor, present: Tensor, step_discount: Tensor
) -> tuple[Tensor, Tensor]:
    """The reward and discount of windows of steps. [rows, n] each, to two of [rows].

    `present` marks the steps that a window really has; `step_discount` is gamma for each.
    """
    total, discount = reward[:, 0], (step_discount * ~terminated)[:, 0]
    for step in range(1, reward.shape[1]):
        total = total + torch.where(present[:, step], discount * reward[:, step], 0)
        further = discount * step_discount[:, step] * ~terminated[:, step]
        discount = torch.where(present[:, step], further, discount)
    return total, discount


@numba.njit(cache=True)
def gae(
    reward: Array, discount: Array, ended: Array, value: Array, next_value: Array, decay: float
) -> Array:
    """Generalised advantage estimates (Schulman et al., 2016). All are [steps, environments]."""
    advantage = np.empty_like(value)
    later = np.zeros(value.shape[1])
    for step in range(len(value) - 1, -1, -1):
        for env in range(value.shape[1]):
            ahead = next_value[step, env] + (0.0 if ended[step, env] else decay * later[env])
            later[env] = reward[step, env] + discount[step, env] * ahead - value[step, env]
            advantage[step, env] = later[env]
    return advantage


def normalize_advantage(advantage: Array, method: str, robust_clip: float = 5.0) -> Array:
    if method == "off" or advantage.size == 1:
        return advantage
    if method == "standard":
        centred: Array = advantage - advantage.mean()
        return centred / (float(centred.std()) + 1e-8)
    centred = advantage - np.median(advantage)
    # The factor makes the median deviation of a normal distribution its standard deviation.
    spread = 1.4826 * float(np.median(np.abs(centred))) + 1e-8
    return np.asarray(np.clip(centred / spread, -robust_clip, robust_clip))
