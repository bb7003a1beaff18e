"""Search one instance for a given time, with a hand-written or a trained policy."""

import random
import time
from collections.abc import Callable
from pathlib import Path

import attrs
import numpy as np

import rlplug
from rlplug.envs import Array
from rlplug_fctp import Options
from rlplug_fctp.baselines import SEARCHES, Search
from rlplug_fctp.episode import Episode
from rlplug_fctp.instance import Instance
from rlplug_fctp.problem import Problem
from rlplug_fctp.search import observation
from rlplug_fctp.search.operators import CLASSIC, OPERATORS, Operator
from rlplug_fctp.simulator import spec_of

STRONGEST = "anneal"


@attrs.frozen(eq=False)
class Solution:
    instance: str
    cost: float
    lower_bound: float
    flows: Array  # rows of [source, sink, amount]


class Solver:
    def __init__(self, policy: str = STRONGEST) -> None:
        """`policy` is the name of a baseline, or a run that was trained on an fctp environment."""
        self._options = Options()
        if policy in SEARCHES:
            self._search = SEARCHES[policy]
        elif Path(policy).exists():
            self._policy = rlplug.load(policy)
            if isinstance(self._policy.plan.options, Options):
                self._options = self._policy.plan.options
            spec_of(self._options).require_same(self._policy.spec, "fctp", policy)
            self._search = self._follow_policy
        else:
            hint = rlplug.unknown("policy", policy, SEARCHES)
            raise rlplug.UsageError(f"{hint} A run folder will also do, but there is none there.")
        _compile()

    def solve(
        self,
        instance: Instance,
        seconds: float = 10.0,
        seed: int = 0,
        *,
        budget: int | None = None,
        clock: Callable[[], float] = time.monotonic,
        watch: Callable[[float, float], bool] = lambda share, cost: True,
    ) -> Solution:
        """A `budget` of pivot evaluations replaces `seconds`, so that a seed fixes the result.

        `watch` gets the share of either that is used, and the best cost. It gives False to stop.
        """
        obs = np.zeros(observation.SIZE, np.float32)
        started = clock()
        problem = Problem(instance, self._options.kick_weights)
        episode = Episode(problem, seed, budget or self._options.budget, obs)
        search, began = self._search(obs, random.Random(seed)), clock()
        action, proven = next(search), problem.lower_bound + problem.network.tolerance
        while (best := float(episode.tally["best"])) > proven:
            used = episode.tally["work"] / budget if budget else (clock() - started) / seconds
            if used >= 1 or not watch(used, best):
                break
            episode.step(int(action))
            if not budget:
                episode.pace((clock() - began) / (started + seconds - began))
            action = search.send(obs)
        # A search that was cut short may have met its best in passing.
        episode.step(int(Operator.LOAD_BEST))
        episode.step(int(Operator.FIRST))
        flows = episode.best_plan()
        cost = instance.cost(flows)
        return Solution(instance.name, cost, min(problem.lower_bound, cost), flows)

    def _follow_policy(self, obs: Array, rng: random.Random) -> Search:
        seen = self._policy.spec.blank_seen(1)
        if "mask" in seen:
            seen["mask"][0] = np.arange(OPERATORS) < CLASSIC
        while True:
            seen["obs"][0] = obs
            obs = yield int(self._policy.play(seen)[0])


def _compile() -> None:
    """Compile or load the native code first, so that it takes none of the search's time."""
    one, cost = np.ones(1, np.int64), np.ones((1, 1))
    obs = np.zeros(observation.SIZE, np.float32)
    Episode(Problem(Instance("", one, one, cost, cost)), 0, 1, obs).step(0)
