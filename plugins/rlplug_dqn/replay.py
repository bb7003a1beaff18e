"""Two changes to what replay gives: a bonus by action, and the action that came next."""

from collections.abc import Generator, Mapping

import numpy as np

from rlplug import hookimpl, kit, unknown
from rlplug.envs import Array
from rlplug_dqn import Settings


@hookimpl(wrapper=True)
def make_replay(spec: kit.Spec, settings: Settings) -> Generator[None, kit.Replay, kit.Replay]:
    replay = yield
    if settings.reward_boost:
        replay = Boosted(replay, spec, settings.reward_boost)
    return WithNextAction(replay) if settings.sarsa else replay


class Boosted(kit.ReplayWrapper):
    def __init__(self, inner: kit.Replay, spec: kit.Spec, boosts: Mapping[str, float]) -> None:
        super().__init__(inner)
        first = int(getattr(spec.actions, "start", 0))
        names = [str(first + action) for action in range(spec.action_size)]
        for name in boosts.keys() - names:
            raise unknown("action in reward_boost", name, names)
        self._boosts = np.array([boosts.get(name, 0) for name in names], np.float32)

    def read(self, slots: Array, rng: np.random.Generator) -> dict[str, Array]:
        rows = self.inner.read(slots, rng)
        rows["reward"] += self._boosts[self.inner.column("action", rows["window"])]
        return rows


class WithNextAction(kit.ReplayWrapper):
    """None is known after an episode's last step, nor yet after the newest."""

    def read(self, slots: Array, rng: np.random.Generator) -> dict[str, Array]:
        rows = self.inner.read(slots, rng)
        window, present = self.inner.window(slots, rows["window"].shape[1] + 1)
        played = self.inner.column("action", window[:, -1])
        return rows | {"next_action": played, "has_next_action": present[:, -1]}
