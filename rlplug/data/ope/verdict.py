"""Say what the logs can bear. A wrong confident answer is worse than none."""

from typing import Literal, Self

import attrs
import numpy as np

from rlplug.data.ope.bootstrap import Bootstrap
from rlplug.data.ope.episodes import Episodes
from rlplug.data.ope.weights import Weights, effective_size
from rlplug.envs.spaces import Array

_FEWEST = 50  # episodes, real or effective, for a bootstrap of skewed returns to mean something
_SURE = 0.99  # at 90%, one in ten equally good policies would be called better or worse
_ROUNDING = 1e-5  # of the logged return: the models work in float32

Outcome = Literal["better", "worse", "higher", "lower", "inconclusive"]


@attrs.frozen(kw_only=True)
class Overlap:
    """How well the logged rows, or episodes, stand in for the scored policy's own."""

    count: int
    effective: float | None  # the effective sample size; None without propensities
    mean_weight: float | None  # about 1 if the logs hold all that the policy would do
    doubts: tuple[str, ...]  # if there are any, the intervals leave out errors that may be large

    @classmethod
    def of(cls, weights: Array, unit: str, doubts: tuple[str, ...]) -> Self:
        count, effective, mean = len(weights), effective_size(weights), float(weights.mean())
        chance = 3 * float(weights.std()) / count**0.5  # how far luck may move the mean
        if count >= _FEWEST > effective:
            doubts += (
                f"The policy acts so unlike the logs that their {count:,} {unit} are worth "
                f"{effective:.1f} (the effective sample size); {_FEWEST} are needed.",
            )
        elif count >= _FEWEST and abs(mean - 1) > np.clip(chance, 0.01, 0.25):
            doubts += (
                f"The mean weight of the {unit} is {mean:.3g}, not 1: the logs lack part of what "
                "the policy would do, or their propensities are wrong.",
            )
        return cls(count=count, effective=effective, mean_weight=mean, doubts=doubts)


def overlaps(episodes: Episodes, weights: Weights | None, gamma: float) -> tuple[Overlap, Overlap]:
    """That of the rows, and that of the episodes, which inherits the rows' doubts."""
    doubts: tuple[str, ...] = ()
    if len(episodes) < _FEWEST:
        doubts += (f"The logs have too few episodes: {len(episodes)}, where {_FEWEST} are needed.",)
    if weights is None:
        doubts += (
            "The logs have no propensities, so only the direct methods ran, "
            "and nothing can check their models.",
        )
        unknown = Overlap(count=len(episodes), effective=None, mean_weight=None, doubts=doubts)
        return attrs.evolve(unknown, count=len(episodes.step)), unknown
    rows = Overlap.of(weights.ratio, "rows", doubts)
    whole = Overlap.of(weights.through(episodes.horizon(gamma)), "episodes", ())
    return rows, attrs.evolve(whole, doubts=rows.doubts + whole.doubts)


@attrs.frozen
class Verdict:
    """The scored policy's return against the logging policy's."""

    outcome: Outcome
    reasons: tuple[str, ...]


def judge(bootstrap: Bootstrap, episodes: Overlap, *, is_reward: bool = True) -> Verdict:
    """More reward is better. Of another metric, nobody has said which way is."""
    if episodes.doubts:
        return Verdict("inconclusive", episodes.doubts)
    margin = _ROUNDING * abs(bootstrap.score("logged_return").value)
    sure = bootstrap.difference("wdr", _SURE)
    found = (
        f"Weighted DR puts the difference at {sure.value:+,.5g} an episode, "
        f"with a {_SURE:.0%} interval of {sure.low:+,.5g} to {sure.high:+,.5g}"
    )
    if not (side := sure.side(margin)):
        return Verdict("inconclusive", (f"{found}, which covers no difference.",))
    if bootstrap.difference("sdr").side(margin) != side:
        doubt = f"{found}, but sequential DR, which has no bias, does not confirm it."
        return Verdict("inconclusive", (doubt,))
    words: tuple[Outcome, Outcome] = ("worse", "better") if is_reward else ("lower", "higher")
    return Verdict(words[side > 0], (f"{found}, and sequential DR agrees.",))
