"""What every step of an environment must satisfy before anything learns from it."""

import math

import numpy as np

from rlplug.envs.gym_batch import EnvFailure
from rlplug.envs.simulator import Simulator
from rlplug.envs.spaces import Array


class Checks:
    def __init__(self, envs: Simulator) -> None:
        self._envs = envs
        named = {"reward": envs.reward, **envs.extras, **envs.seen}
        self._floats = [
            (name.replace("obs", "observation", 1), array, array.reshape(-1))
            for name, array in named.items()
            if array.dtype.kind == "f"
        ]

    def require_finite(self) -> None:
        for name, array, flat in self._floats:
            # One product is the quickest test. It can also overflow, so look before blaming.
            if not math.isfinite(np.vdot(flat, flat)) and len(
                bad := np.argwhere(~np.isfinite(array))
            ):
                value = array[tuple(bad[0])]
                raise EnvFailure(
                    int(bad[0][0]), f"gave {'NaN' if np.isnan(value) else value} in its {name}"
                )

    def settle_masks(self, running: Array) -> None:
        """No legal action is an error in a running episode. At its end, it means a termination."""
        if (mask := self._envs.seen.get("mask")) is None:
            return
        stuck = self._envs.spec.without_choice(mask)
        if stuck.any():
            if len(bad := np.flatnonzero(stuck & running)):
                raise EnvFailure(int(bad[0]), "gave an action mask with no legal action")
            self._envs.terminated[stuck] = True
            mask[stuck] = True
