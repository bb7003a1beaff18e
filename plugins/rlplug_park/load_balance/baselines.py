"""Hand-written rules. Each takes observations [rows, servers + 1]; ties go to the first server."""

import numpy as np

from rlplug.envs import Array
from rlplug_park.load_balance import Options


def least_load(options: Options, obs: Array) -> Array:
    return np.asarray(obs[:, :-1].argmin(1))


def least_load_fast_ties(options: Options, obs: Array) -> Array:
    """Ties go to the last server, which by default is the fastest."""
    return np.asarray(options.num_servers - 1 - obs[:, -2::-1].argmin(1))


def lect(options: Options, obs: Array) -> Array:
    load, size, rate = _parts(options, obs)
    return np.asarray(((load + size) / rate).argmin(1))


def load_plus_service(options: Options, obs: Array) -> Array:
    load, size, rate = _parts(options, obs)
    return np.asarray((load + size / rate).argmin(1))


def size_aware(options: Options, obs: Array) -> Array:
    load, size, rate = _parts(options, obs)
    return np.asarray((load + size / (4 * rate) + rate**4 * size * load / 100).argmin(1))


def _parts(options: Options, obs: Array) -> tuple[Array, Array, Array]:
    obs = obs.astype(np.float64)
    return obs[:, :-1], obs[:, -1:], np.array(options.service_rates)
