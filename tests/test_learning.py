"""Pictures alone are enough to learn a task in which only the last step pays."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import rlplug

SIDE = 6


class Catch(gymnasium.Env):
    """A red ball falls down a random column. The green paddle below must be under it."""

    observation_space = spaces.Box(0, 255, (SIDE, SIDE, 3), np.uint8)
    action_space = spaces.Discrete(3, start=-1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.row, (self.ball, self.paddle) = 0, self.np_random.integers(SIDE, size=2)
        return self.picture(), {}

    def step(self, action):
        self.row, self.paddle = self.row + 1, min(max(self.paddle + action, 0), SIDE - 1)
        landed = self.row == SIDE - 1
        return self.picture(), float(landed and self.paddle == self.ball), landed, False, {}

    def picture(self):
        pixels = np.zeros(self.observation_space.shape, np.uint8)
        pixels[self.row, self.ball, 0] = pixels[-1, self.paddle, 1] = 255
        return pixels


@pytest.mark.parametrize(
    ("algo", "steps", "settings"),
    [
        ("dqn", 8_000, {"num_envs": 4, "batch_size": 32, "warmup_steps": 500, "init": "normal"}),
        ("ppo", 16_000, {"rollout_steps": 32, "batch_size": 64, "epochs": 4}),
    ],
)
def test_a_cnn_learns_to_catch(tmp_path, algo, steps, settings):
    settings |= {"hidden": [64], "lr": 2e-3, "gamma": 0.9, "eval_episodes": 100, "compile": "off"}
    run = rlplug.train(algo, Catch, steps=steps, out=tmp_path, settings=settings)
    assert run.evaluation.mean >= 0.95
    assert run.evaluation.baselines["random"].mean < 0.35
