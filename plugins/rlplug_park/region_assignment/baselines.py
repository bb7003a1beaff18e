"""The rule that needs no data."""

from collections.abc import Mapping

from rlplug.envs import Array
from rlplug_park.region_assignment import Options


def creating_region(options: Options, obs: Mapping[str, Array]) -> Array:
    return obs["region_created"]
