"""Rules over observations [rows, 2]: busy servers and priority."""

import numpy as np

from rlplug.envs import Array
from rlplug_park.simple_queue import PRIORITIES, Options

_DISCOUNT = 1 - 1e-7  # as good as the long-run average, and defined even if no server comes free
_MOST_ROUNDS = 100  # policy iteration needs a handful, unless rounding flips a tie


def admit_all(options: Options, obs: Array) -> Array:
    return np.ones(len(obs), np.int64)


class optimal:
    def __init__(self, options: Options) -> None:
        self._admits = _policy_iteration(options.sq_num_servers, options.sq_free_up_prob)

    def __call__(self, obs: Array) -> Array:
        busy, priority = obs.astype(np.int64).T
        return np.asarray(self._admits[busy, priority - 1])


def _policy_iteration(servers: int, chance: float) -> Array:
    """Whether to admit, by busy servers and priority."""
    stay = np.eye(servers + 1)  # [busy now, still busy at the next step]
    for busy in range(1, servers + 1):
        stay[busy] = chance * stay[busy - 1] + (1 - chance) * np.roll(stay[busy - 1], 1)
    priorities = np.arange(1, PRIORITIES + 1)
    admits = np.zeros((servers + 1, PRIORITIES), bool)
    for _ in range(_MOST_ROUNDS):
        share = admits.mean(1, keepdims=True)
        moves = (1 - share) * stay + share * np.roll(stay, -1, 0)
        value = np.linalg.solve(np.eye(servers + 1) - _DISCOUNT * moves, admits @ priorities)
        price = -np.diff(_DISCOUNT * stay @ value / PRIORITIES, append=-np.inf)  # of a server
        admits, before = priorities > price[:, None], admits
        if (admits == before).all():
            break
    return admits
