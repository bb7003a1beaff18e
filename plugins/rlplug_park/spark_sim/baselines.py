"""Rules that choose a job, and take its first eligible stage. Ties go to the oldest job."""

from collections.abc import Mapping

import numpy as np

from rlplug.envs import Array
from rlplug_park.spark_sim import ELIGIBLE, EXECUTORS, HOME, RIVALS, WORK, Options


def fifo(options: Options, obs: Mapping[str, Array], mask: Array) -> Array:
    rows = obs["stages"]
    return _action(options, rows, _least(rows, 0), options.max_limit)


def least_work(options: Options, obs: Mapping[str, Array], mask: Array) -> Array:
    rows = obs["stages"]
    return _action(options, rows, _least(rows, rows[..., WORK]), options.max_limit)


def fair_share(options: Options, obs: Mapping[str, Array], mask: Array) -> Array:
    rows = obs["stages"]
    chosen = _least(rows, np.where(rows[..., HOME], -1, rows[..., EXECUTORS]))
    row = rows[np.arange(len(rows)), chosen]
    short = np.ceil(options.exec_cap / np.maximum(row[:, RIVALS], 1)) - row[:, EXECUTORS]
    count = np.where(row[:, HOME], options.max_limit, short.clip(1, options.max_limit))
    return _action(options, rows, chosen, count.astype(np.int64))


def _least(rows: Array, score: Array | float) -> Array:
    return np.asarray(np.where(rows[..., ELIGIBLE], score, np.inf).argmin(1))


def _action(options: Options, rows: Array, chosen: Array, count: Array | int) -> Array:
    eligible = rows[np.arange(len(rows)), chosen, ELIGIBLE]
    none = rows.shape[1] * options.max_limit
    return np.asarray(np.where(eligible, chosen * options.max_limit + count - 1, none))
