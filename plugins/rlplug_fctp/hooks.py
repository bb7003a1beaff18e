"""`fctp:sun` generates its instances. Any other id is the path of a file or a folder."""

import functools
from collections.abc import Callable
from pathlib import Path

from rlplug import hookimpl
from rlplug.envs import Array, SimulatorEnv
from rlplug_fctp import FileOptions, SunOptions, baselines
from rlplug_fctp.catalogue import Files, Generated
from rlplug_fctp.simulator import Batch


@hookimpl
def make_env(name: str, options: SunOptions | FileOptions) -> SimulatorEnv:
    if isinstance(options, SunOptions):
        return SimulatorEnv(functools.partial(Batch, Generated(options), options))
    return SimulatorEnv(functools.partial(Batch, Files(Path(name).expanduser(), options), options))


@hookimpl
def make_baseline(baseline: str) -> Callable[..., Array]:
    return baselines.Rule(baseline)
