"""Stored experience. A batch is picked, read, made multi-step and normalised, in that order."""

from rlplug.kit.replay.buffer import Buffer
from rlplug.kit.replay.logged import Logged, WithDemos
from rlplug.kit.replay.prioritized import Prioritized
from rlplug.kit.replay.protocol import Replay, ReplayWrapper
from rlplug.kit.replay.reservoir import Reservoir

__all__ = ["Buffer", "Logged", "Prioritized", "Replay", "ReplayWrapper", "Reservoir", "WithDemos"]
