"""Admit or turn away customers of five priorities, when servers are scarce."""

import attrs

from rlplug import Environment, setting
from rlplug_park.options import time_limit

PRIORITIES = 5


@attrs.frozen(kw_only=True)
class Options:
    sq_num_servers: int = setting(5, "How many servers there are.", within=(1, 1000))
    sq_free_up_prob: float = setting(
        0.5, "Chance that a busy server comes free in a step.", within=(0, 1)
    )
    max_episode_steps: int = time_limit()


card = Environment(
    summary="Admit or turn away customers of five priorities.",
    options=Options,
    spaces="Box[2], Discrete(2)",
    baselines={
        "admit_all": "Admits every customer.",
        "optimal": "The rule with the best long-run reward, by dynamic programming.",
    },
)
