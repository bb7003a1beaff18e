"""Rules over observations [rows, ports, ports]. Ties go to the first matching."""

import numpy as np

from rlplug.envs import Array
from rlplug_park.switch_scheduling import Options
from rlplug_park.switch_scheduling.simulator import matchings


class max_weight:
    def __init__(self, options: Options) -> None:
        self._matchings = matchings(options.ss_num_ports)

    def __call__(self, obs: Array) -> Array:
        weights = obs.reshape(len(obs), -1).astype(np.int64)
        return np.asarray(np.argmax(sum(weights[:, cells] for cells in self._matchings.T), 1))


class max_size(max_weight):
    def __call__(self, obs: Array) -> Array:
        queues = obs.astype(np.int64)
        return super().__call__(queues + (queues > 0) * (queues.sum() + 1))
