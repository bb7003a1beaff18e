"""Stored experience. A batch is picked, read, made multi-step and normalised, in that order."""

from rlplug.kit.replay.buffer import Buffer
from rlplug.kit.replay.prioritized import Prioritized
from rlplug.kit.replay.protocol import Replay, ReplayWrapper

__all__ = ["Buffer", "Prioritized", "Replay", "ReplayWrapper"]
