"""Spaces and batches of environments, in numpy alone. Environment families build on these names."""

from rlplug.envs.simulator import Array, Simulator, SimulatorEnv
from rlplug.envs.spec import FIRST_SELECTION_SEED, Spec

__all__ = ["FIRST_SELECTION_SEED", "Array", "Simulator", "SimulatorEnv", "Spec"]
