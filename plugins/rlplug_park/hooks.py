"""Each simulator is a package with a `simulator` module and a `baselines` module."""

import functools
import importlib
from collections.abc import Callable
from typing import Any

from rlplug import hookimpl
from rlplug.envs import SimulatorEnv


@hookimpl
def make_env(name: str, options: Any) -> SimulatorEnv:
    module = importlib.import_module(f"rlplug_park.{name}.simulator")
    return SimulatorEnv(functools.partial(module.Batch, options))


@hookimpl
def make_baseline(name: str, baseline: str, options: Any) -> Callable[..., Any]:
    module = importlib.import_module(f"rlplug_park.{name}.baselines")
    return functools.partial(getattr(module, baseline), options)
