"""Sums along episodes that are laid end to end, so that none is padded to the longest."""

import numba
import numpy as np

from rlplug.envs.spaces import Array


class Episodes:
    """Where each row stands, from the flags on episodes' last rows."""

    def __init__(self, ended: Array) -> None:
        self.ended = ended
        self.starts = np.flatnonzero(np.append(True, ended[:-1]))
        self.lengths = np.diff(self.starts, append=len(ended))
        self.longest = int(self.lengths.max())
        self.index = np.repeat(np.arange(len(self)), self.lengths)  # each row's episode
        self.step = np.arange(len(ended)) - self.starts[self.index]

    def __len__(self) -> int:
        return len(self.starts)

    def total(self, values: Array) -> Array:
        """The sum over each episode's rows."""
        return np.asarray(np.add.reduceat(values, self.starts, dtype=np.float64))

    def running_total(self, values: Array) -> Array:
        """For each row, the sum over its episode up to and including it."""
        return np.asarray(sum_back(values[::-1], 1.0 * (self.step > 0)[::-1])[::-1])

    def returns(self, reward: Array, gamma: float) -> Array:
        """For each row, the discounted sum from it to its episode's end."""
        return np.asarray(sum_back(reward, gamma * ~self.ended))

    def horizon(self, gamma: float) -> int:
        """How many steps matter: all, or those before the discount falls to 1%."""
        return int(np.count_nonzero(gamma ** np.arange(self.longest) >= 0.01))


def surprise(reward: Array, q: Array, v: Array, discount: Array) -> Array:
    """r + discount * V(next row) - Q, where `discount` is 0 on an episode's last row."""
    return np.asarray(reward + discount * np.roll(v, -1) - q)


def sum_back(values: Array, carry: Array) -> Array:
    """x[t] = values[t] + carry[t] * x[t + 1]."""
    contiguous = (np.ascontiguousarray(array, np.float64) for array in (values, carry))
    return np.asarray(_sum_back(*contiguous))


@numba.njit(cache=True)
def _sum_back(values: Array, carry: Array) -> Array:
    sums, later = np.empty_like(values), 0.0
    for row in range(len(values) - 1, -1, -1):
        later = values[row] + (carry[row] * later if carry[row] else 0.0)  # it may be infinite
        sums[row] = later
    return sums
