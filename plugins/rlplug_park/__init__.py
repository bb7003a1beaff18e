"""Simulators of computer systems, after Park (Mao et al., NeurIPS 2019)."""

from rlplug import Family, presets_beside
from rlplug_park import load_balance

card = Family(
    summary="Computer-systems problems from the Park benchmark.",
    hooks="rlplug_park.hooks",
    environments={"load_balance": load_balance.card},
    presets=presets_beside(__file__),
)
