"""The two training loops. They alone handle episode ends, masks, scaling, schedules and saving."""

from rlplug.kit.loops.base import Agent
from rlplug.kit.loops.replay import OffPolicyAgent, ReplayLoop
from rlplug.kit.loops.rollout import OnPolicyAgent, RolloutLoop

__all__ = ["Agent", "OffPolicyAgent", "OnPolicyAgent", "ReplayLoop", "RolloutLoop"]
