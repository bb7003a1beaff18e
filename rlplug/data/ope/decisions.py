"""Each logged decision beside the one that the scored policy would make there."""

import itertools
from collections.abc import Callable, Mapping
from typing import Any, Self

import attrs
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from rlplug.data.dataset import Dataset
from rlplug.data.ope.episodes import Episodes
from rlplug.envs.spaces import Array
from rlplug.kit.batch import Seen
from rlplug_core.errors import UsageError

_CELLS = 1 << 17  # of raw input in one pass through the policy
_IMAGE_SIDE = 12  # the models see images shrunk to this


@attrs.frozen(kw_only=True, eq=False)
class Scored:
    """The policy to score: `greedy` itself, with a share of random actions, or as a softmax."""

    inputs: Callable[[Mapping[str, Tensor]], Seen]
    greedy: Any  # from `Seen` to actions; it may have `preferences`, giving [rows, choices]
    epsilon: float = 0.0
    temperature: float | None = None

    def __attrs_post_init__(self) -> None:
        if self.temperature is not None and self.epsilon:
            raise UsageError("Give epsilon or temperature, not both.")
        if self.temperature is not None and not hasattr(self.greedy, "preferences"):
            raise UsageError(
                "A temperature needs Q-values or logits, and this policy has no `preferences`. "
                "Leave it out to score the greedy policy."
            )


@attrs.frozen(kw_only=True, eq=False)
class Decisions:
    """Arrays of [rows, choices] hold the choices of all an action's parts side by side."""

    episodes: Episodes
    choices: tuple[int, ...]
    states: Array  # [rows, features]: what the models see
    candidates: Array | None  # [rows, choices, features]
    legal: Array  # [rows, choices], bool
    taken: Array  # the same, true at the logged action
    greedy: Array  # the same, true at the greedy action
    policy: Array  # [rows, choices]: the scored policy's probabilities
    ratio: Array | None  # [rows]: its probability of the logged action, over the logged one
    trace: Array  # [rows]: how far the logs stand in for the policy, from 0 to 1

    @classmethod
    def of(
        cls,
        dataset: Dataset,
        scored: Scored,
        progress: Callable[[float], object] = lambda share: None,
    ) -> Self:
        spec, logged = dataset.spec, propensities(dataset)
        names = spec.blank_seen(0).keys()
        size = max(_CELLS // sum(dataset.columns[name][0].size for name in names), 64)
        parts = []
        for first in range(0, len(dataset), size):
            rows = slice(first, first + size)
            columns = {name: torch.tensor(dataset.columns[name][rows]) for name in names}
            actions = torch.from_numpy(spec.unplayed(dataset.columns["action"][rows]))
            with torch.no_grad():
                parts.append(_decide(scored, scored.inputs(columns), actions, spec.choices))
            progress(min((first + size) / len(dataset), 1))
        found = {
            name: torch.cat([part.pop(name) for part in parts]).numpy() for name in [*parts[0]]
        }
        episodes, chance = Episodes(dataset.ended), found.pop("chance")
        if not np.isfinite(chance).all():
            raise UsageError("The policy's Q-values or logits are not finite on these logs.")
        states = np.hstack([found.pop("states"), *_measurements(dataset), _clock(episodes)])
        _standardize(states, states)
        if (candidates := found.pop("candidates", None)) is not None:
            _standardize(candidates, candidates[found["legal"]])
        ratio = None if logged is None else chance / logged
        # Without propensities this is the trace of tree backup (Precup et al., 2000).
        trace = chance if ratio is None else np.minimum(ratio, 1)
        return cls(
            episodes=episodes,
            choices=spec.choices,
            states=states,
            candidates=candidates,
            ratio=ratio,
            trace=trace,
            **found,
        )


def propensities(dataset: Dataset) -> Array | None:
    """The logging policy's probability of each logged action, if the logs give any."""
    column = dataset.columns.get("propensity")
    if column is None or (missing := np.isnan(column)).all():
        return None
    if missing.any():
        raise UsageError(
            f"{dataset.name}, {dataset.locate('propensity', int(missing.argmax()), 0)}: the "
            f"propensity is missing, as in {missing.sum():,} of the {len(dataset):,} rows. "
            "Off-policy evaluation needs it in every row, or in none."
        )
    return column


def _decide(
    scored: Scored, seen: Seen, actions: Tensor, choices: tuple[int, ...]
) -> dict[str, Tensor]:
    rows, sizes = len(actions), list(choices)
    offsets = torch.tensor([0, *itertools.accumulate(choices[:-1])])
    legal = torch.ones(rows, sum(choices), dtype=torch.bool) if seen.mask is None else seen.mask
    logged = actions.reshape(rows, -1) + offsets
    best = scored.greedy(seen).reshape(rows, -1).long() + offsets
    greedy = torch.zeros_like(legal).scatter_(1, best, True)
    if scored.temperature is None:
        aimed = greedy.double()
    else:
        narrower = scored.greedy.allowed(seen) if hasattr(scored.greedy, "allowed") else None
        allowed = legal if narrower is None else narrower  # as under BCQ
        liking = scored.greedy.preferences(seen).double().masked_fill(~allowed, -torch.inf)
        parts = [part - part.amax(1, keepdim=True) for part in liking.split(sizes, 1)]
        aimed = torch.cat([(part / scored.temperature).softmax(1) for part in parts], 1)
    uniform = torch.cat(
        [part / part.sum(1, keepdim=True) for part in legal.double().split(sizes, 1)], 1
    )
    # A random action replaces all the parts at once, as in `rlplug eval --epsilon`.
    chances = (policy.gather(1, logged).prod(1) for policy in (aimed, uniform))
    found = {
        "states": _features(seen),
        "legal": legal,
        "taken": torch.zeros_like(legal).scatter_(1, logged, True),
        "greedy": greedy,
        "policy": aimed.lerp(uniform, scored.epsilon).float(),
        "chance": next(chances).lerp(next(chances), scored.epsilon),
    }
    return found if seen.candidates is None else found | {"candidates": seen.candidates}


def _features(seen: Seen) -> Tensor:
    """The policy's own scaled inputs, and the mask, as one vector."""
    parts = [seen.obs] if isinstance(seen.obs, Tensor) else list(seen.obs.values())
    parts = [
        F.adaptive_avg_pool2d(part, _IMAGE_SIDE)
        if part.ndim == 4 and min(part.shape[2:]) > _IMAGE_SIDE
        else part
        for part in parts
    ]
    parts += [] if seen.mask is None else [seen.mask]
    return torch.cat([part.flatten(1).float() for part in parts], 1)


def _measurements(dataset: Dataset) -> list[Array]:
    """Raw vectors too. Rewards often grow with them in proportion, which a log or a clip hides."""
    leaves = [
        leaf for leaf in dataset.spec.leaves if leaf.dtype.kind == "f" and len(leaf.shape) < 2
    ]
    columns = (dataset.columns[leaf.column].reshape(len(dataset), -1) for leaf in leaves)
    return [np.nan_to_num(column.astype(np.float32), copy=False) for column in columns]


def _clock(episodes: Episodes) -> Array:
    """The step, since time left is worth reward and few logs tell a time limit from an ending.

    It is counted to the longest episode: a row's own episode length would give away its future.
    """
    step = episodes.step.astype(np.float32)
    return np.stack([step, 1 / (episodes.longest - step)], 1)


def _standardize(values: Array, sample: Array) -> None:
    """In place. A policy may well have been trained on unscaled inputs."""
    mean, std = sample.mean(0, dtype=np.float64), sample.std(0, dtype=np.float64)
    values -= mean
    values /= np.where(std > 0, std, 1)
