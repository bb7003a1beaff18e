"""Simulators of computer systems, after Park (Mao et al., NeurIPS 2019)."""

from rlplug import Family, presets_beside
from rlplug_park import (
    abr_sim,
    cache,
    load_balance,
    region_assignment,
    simple_queue,
    spark_sim,
    switch_scheduling,
)

card = Family(
    summary="Computer-systems problems from the Park benchmark.",
    hooks="rlplug_park.hooks",
    environments={
        "abr_sim": abr_sim.card,
        "cache": cache.card,
        "load_balance": load_balance.card,
        "region_assignment": region_assignment.card,
        "simple_queue": simple_queue.card,
        "spark_sim": spark_sim.card,
        "switch_scheduling": switch_scheduling.card,
    },
    presets=presets_beside(__file__),
)
