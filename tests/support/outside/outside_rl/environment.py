import gymnasium

from rlplug import hookimpl


class Call(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, prize):
        self.prize = prize

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.coin = int(self.np_random.integers(2))
        return self.coin, {}

    def step(self, action):
        return self.coin, self.prize * (action == self.coin), True, False, {}


@hookimpl
def make_env(options):
    return Call(options.prize)


@hookimpl
def make_baseline():
    return lambda coins: coins
