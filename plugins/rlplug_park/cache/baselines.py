"""Rules over observations [rows, 3]: size, free space and recency."""

import numpy as np

from rlplug.envs import Array
from rlplug_park.cache import Options


def admit_all(options: Options, obs: Array) -> Array:
    return np.ones(len(obs), np.int64)


def admit_seen(options: Options, obs: Array) -> Array:
    return np.asarray(obs[:, 2] != options.cache_unseen_recency)


def admit_recent(options: Options, obs: Array) -> Array:
    return np.asarray(obs[:, 2] < options.cache_unseen_recency)


def admit_if_fits(options: Options, obs: Array) -> Array:
    return np.asarray(obs[:, 0] <= obs[:, 1])
