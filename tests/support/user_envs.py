"""Environments as a user would write them, registered with Gymnasium on import."""

import itertools
import signal
from typing import ClassVar

import gymnasium
import numpy as np
from gymnasium import spaces

WALK, PIXELS, DOORS, WINDOWED = (
    f"gym:{__name__}:{name}-v0" for name in ("UserWalk", "UserPixels", "UserDoors", "UserWindowed")
)


class Walk(gymnasium.Env):
    """Drift from a random start, and be paid for staying near `centre`."""

    def __init__(self, length=7, continuous=False, centre=0.0, nan_at=None, chatty=False):
        self.observation_space = spaces.Box(-np.inf, np.inf, (2,))
        self.action_space = spaces.Box(-2, 2, (1,)) if continuous else spaces.Discrete(3, start=-1)
        self.length, self.centre, self.nan_at, self.chatty = length, centre, nan_at, chatty
        self.lifetime = 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        if self.chatty:
            print("a word from the environment")
        self.position, self.time = self.np_random.normal(), 0
        return self.observe()

    def step(self, action):
        self.position += 0.3 * np.sum(action) + self.np_random.normal(scale=0.1)
        self.time, self.lifetime = self.time + 1, self.lifetime + 1
        reward = np.nan if self.lifetime == self.nan_at else -abs(self.position)
        obs, info = self.observe()
        return obs, reward, False, self.time == self.length, info

    def observe(self):
        return np.array([self.centre + self.position, self.time], np.float32), {}


class Pixels(Walk):
    def __init__(self):
        super().__init__()
        self.observation_space = spaces.Box(0, 255, (16, 16), np.uint8)

    def observe(self):
        frame = np.zeros((16, 16), np.uint8)
        frame[self.time, int(self.position * 4) % 16] = 255
        return frame, {}


class Doors(Walk):
    """Dict observations, and one action that is illegal at each step."""

    def __init__(self):
        super().__init__()
        self.observation_space = spaces.Dict(where=self.observation_space, shut=spaces.Discrete(3))

    def step(self, action):
        assert action + 1 != self.shut
        return super().step(action)

    def observe(self):
        self.shut = int(self.np_random.integers(3))
        obs = {"where": super().observe()[0], "shut": self.shut}
        return obs, {"action_mask": np.arange(3) != self.shut}


class Windowed(Walk):
    metadata: ClassVar = {"render_modes": ["human"]}
    shown: ClassVar = []  # the time of each step taken in a window

    def __init__(self, render_mode=None):
        super().__init__()
        self.render_mode = render_mode

    def step(self, action):
        if self.render_mode == "human":
            self.shown.append(self.time)
        return super().step(action)


class Unrepeatable(Walk):
    """Starts each episode somewhere new, whatever the seed."""

    starts = itertools.count()

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position = next(self.starts) / 100
        return self.observe()


class Signalling(Walk):
    """Sends this process a signal when it has taken `at` steps."""

    def __init__(self, number, at):
        super().__init__()
        self.number, self.at = number, at

    def step(self, action):
        if self.lifetime == self.at:
            signal.raise_signal(self.number)
        return super().step(action)


class SeedLong(Walk):
    """Pays 1 a step, for 1 step on an even seed and for 10 on an odd one."""

    def reset(self, *, seed=None, options=None):
        self.length = 10 if seed % 2 else 1
        return super().reset(seed=seed)

    def step(self, action):
        obs, _, *rest = super().step(action)
        return obs, 1.0, *rest


for kind in (Walk, Pixels, Doors, Windowed):
    gymnasium.register(f"User{kind.__name__}-v0", kind)
