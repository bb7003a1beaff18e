"""Hand-written rules. Each takes observations [rows, servers + 1]; ties go to the first server."""

import numpy as np

from rlplug.envs import Array
from rlplug_park.load_balance import Options


def least_load(options: Options, obs: Array) -> Array:
    return np.asarray(obs[:, :-1].argmin(1))


def size_aware(options: Options, obs: Array) -> Array:
    obs, rate = obs.astype(np.float64), np.array(options.service_rates)
    load, size = obs[:, :-1], obs[:, -1:]
    return np.asarray((load + size / (4 * rate) + rate**4 * size * load / 100).argmin(1))
