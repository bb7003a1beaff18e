"""Spaces and batches of environments, in numpy alone. Environment families build on these names."""

from rlplug.envs.simulator import Array, Simulator, SimulatorEnv
from rlplug.envs.spec import Spec

__all__ = ["Array", "Simulator", "SimulatorEnv", "Spec"]
