"""Which presets apply to a run, and in what order."""

import attrs

from rlplug_core.cards import Addon, Algorithm, Preset
from rlplug_core.registry import NamedEnvironment, Plugin


def presets_for(
    algorithm: Plugin[Algorithm],
    environment: NamedEnvironment | None,
    addons: list[Plugin[Addon]],
    offline: bool,
) -> tuple[Preset, ...]:
    """Those of this run's own plugins. One for any algorithm yields to one for this algorithm."""
    presets = [*(environment.family.card.presets if environment else ()), *own_presets(algorithm)]
    presets += [preset for addon in addons for preset in addon.card.presets]
    name = f"{environment.family.name}:{environment.id}" if environment else ""
    found = [
        preset
        for preset in presets
        if preset.applies_to(algorithm.name, name)
        # An algorithm's online presets are tuned to collecting, but any run needs input scaling.
        and (preset.offline == offline or (offline and preset.algo == "*"))
    ]
    return tuple(sorted(found, key=lambda preset: preset.algo != "*"))


def own_presets(algorithm: Plugin[Algorithm]) -> list[Preset]:
    """The presets on an algorithm's card that are meant for it. Cards may share one file."""
    mine = [preset for preset in algorithm.card.presets if preset.algo in ("*", algorithm.name)]
    mine.sort(key=lambda preset: preset.algo != "*")
    return [attrs.evolve(preset, algo=algorithm.name) for preset in mine]
