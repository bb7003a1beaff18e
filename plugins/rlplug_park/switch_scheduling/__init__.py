"""Match the inputs of a crossbar switch to its outputs, so that its queues stay short."""

import attrs

from rlplug import Environment, setting
from rlplug_park.options import time_limit


@attrs.frozen(kw_only=True)
class Options:
    ss_num_ports: int = setting(3, "Inputs, and outputs. n gives n! actions.", within=(1, 8))
    ss_load: float = setting(0.9, "Packets that reach each port in a step.", within=(0, 1))
    ss_state_max_queue: int = setting(50, "Bound on observed queues.", within=(1, 10**7))
    max_episode_steps: int = time_limit()


card = Environment(
    summary="Match a crossbar switch's inputs to its outputs.",
    options=Options,
    spaces="Box[3, 3], Discrete(6)",
    baselines={
        "max_weight": "The matching whose queues are longest in total.",
        "max_size": "The matching that sends most packets; max_weight breaks ties.",
    },
)
