"""Logged transitions in memory, and the checks that data of every format must pass."""

import logging
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NoReturn, Self

import attrs
import numpy as np
from gymnasium import spaces

from rlplug.envs.spaces import Array, outline
from rlplug.envs.spec import Spec
from rlplug_core.errors import UsageError

log = logging.getLogger(__name__)

METRIC = "metrics/"  # the start of the name of a column that holds a further signal

# What a file calls its inputs and its discrete actions, if anything: under "obs" and "action".
Names = Mapping[str, Sequence[str]]


def _given(names: Names) -> Names:
    return {part: tuple(own) for part, own in names.items() if own}


@attrs.frozen(kw_only=True)
class Source:
    """What a reader is asked to read."""

    path: Path
    spec: Spec | None = None  # of the environment or policy that the data must fit, if any
    max_steps: int | None = None  # that environment's time limit
    names: Names = attrs.field(factory=dict)  # those of the data that a policy was trained on
    progress: Callable[[float], object] = lambda share: None  # to call with 0 to 1 while reading


@attrs.frozen(kw_only=True, eq=False)
class Dataset:
    """Episodes one after another, each in order. A row is a transition.

    `columns` has those of `spec.blank_seen` and the same again with `next_` in front; `action` in
    the environment's own units, as in `spec.blank_played`; `reward` (float32); and `terminated`
    and `truncated` (bool), of which one or both are set in each episode's last row and no other.
    It may have `propensity` (NaN where unknown), `time_diff` and `metrics/NAME`, all float32,
    and `open` (bool) for a truncated row whose next observation is unknown. Its reward counts in
    returns and estimates, but nothing learns from it.
    """

    name: str  # the file, for messages
    spec: Spec
    columns: Mapping[str, Array]
    # By type, how to scale each input (see `fit_features`). With them, NaN is a missing input.
    features: tuple[dict[str, Any], ...] = ()
    names: Names = attrs.field(factory=dict, converter=_given)
    # Where the file has a value: from its column, row and place in that row to "row 7, column x".
    locate: Callable[[str, int, int], str] = lambda name, row, _: f"row {row + 1}, column {name}"

    def __len__(self) -> int:
        return len(self.columns["reward"])

    @property
    def ended(self) -> Array:
        ended: Array = self.columns["terminated"] | self.columns["truncated"]
        return ended

    @property
    def starts(self) -> Array:
        """The first row of each episode."""
        return np.flatnonzero(np.append(True, self.ended[:-1]))

    @property
    def returns(self) -> Array:
        return np.asarray(np.add.reduceat(self.columns["reward"], self.starts, dtype=np.float64))

    @property
    def metrics(self) -> list[str]:
        return sorted(name.removeprefix(METRIC) for name in self.columns if name.startswith(METRIC))

    def checked(self) -> Self:
        """Refuse values that nothing could learn from, and settle the two that have a meaning.

        A next mask with no legal action is a termination, and continuous actions are clipped.
        """
        if not len(self):
            raise UsageError(f"{self.name} holds no transition.")
        self._require_layout()
        columns, space = dict(self.columns), self.spec.actions
        for name, column in columns.items():
            if column.dtype.kind == "f" and name != "propensity":
                missable = self.features and name.removeprefix("next_").startswith("obs")
                bad = np.isinf(column) if missable else ~np.isfinite(column)
                self._refuse(bad, name, "is not a finite number")
        if (propensity := columns.get("propensity")) is not None:
            bad = (propensity <= 0) | (propensity > 1)
            self._refuse(bad, "propensity", "is no probability above 0 and at most 1")
        if "time_diff" in columns:
            self._refuse(columns["time_diff"] < 0, "time_diff", "is negative")
        for leaf in self.spec.leaves:
            for name in (leaf.column, f"next_{leaf.column}"):
                self._require_within(name, leaf.space)
        self._require_within("action", space)
        if isinstance(space, spaces.Box):
            columns["action"] = self._clipped(space)
        if self.spec.masked:
            self._require_legal_actions()
            stuck = self.spec.without_choice(columns["next_mask"])
            columns["terminated"] = columns["terminated"] | stuck
            columns["next_mask"] = columns["next_mask"] | stuck[:, None]
        return attrs.evolve(self, columns=columns)

    def fitted_to(self, spec: Spec, owner: str) -> Self:
        """This data as transitions of `spec`, whose masks it need not have."""
        columns, mine = dict(self.columns), self.spec
        if spec.masked and not mine.masked and not spec.action_features:
            columns["mask"] = columns["next_mask"] = np.ones((len(self), spec.action_size), bool)
        elif mine.masked and not spec.masked and not mine.action_features:
            masks = columns.pop("mask"), columns.pop("next_mask")
            if not all(mask.all() for mask in masks):
                self._refuse_spec(spec, owner)
        alike = all(
            outline(getattr(mine, part)) == outline(getattr(spec, part))
            for part in ("observations", "actions")
        )
        if not alike or mine.action_features != spec.action_features:
            self._refuse_spec(spec, owner)
        for leaf in spec.leaves:
            for name in (leaf.column, f"next_{leaf.column}"):
                columns[name] = columns[name].astype(leaf.dtype, copy=False)
        columns["action"] = columns["action"].astype(spec.actions.dtype, copy=False)
        return attrs.evolve(self, spec=spec, columns=columns)

    def named_like(self, names: Names, owner: str) -> Self:
        """With its inputs in the order of `names`, since networks know only their places."""
        inputs, theirs = (list(given.get("obs", ())) for given in (self.names, names))
        for part, noun in (("obs", "inputs"), ("action", "actions")):
            mine, wanted = (list(given.get(part, ())) for given in (self.names, names))
            shuffled = part == "obs" and sorted(mine) == sorted(wanted)
            if mine and wanted and mine != wanted and not shuffled:
                raise UsageError(
                    f"{self.name} has the {noun} {', '.join(mine):.200}, "
                    f"but {owner} has {', '.join(wanted):.200}."
                )
        if not (inputs and theirs) or inputs == theirs:
            return self
        places = {name: place for place, name in enumerate(inputs)}
        order, locate = [places[name] for name in theirs], self.locate
        moved = {name: self.columns[name].take(order, 1) for name in ("obs", "next_obs")}
        return attrs.evolve(
            self,
            columns={**self.columns, **moved},
            features=self.features and tuple(self.features[place] for place in order),
            names={**self.names, "obs": theirs},
            locate=lambda name, row, place: locate(
                name, row, order[place] if name in moved else place
            ),
        )

    def _clipped(self, space: spaces.Box) -> Array:
        """Noise strays past the bounds now and then. Actions in other units do so mostly."""
        action = self.columns["action"]
        clipped: Array = action.clip(space.low, space.high)
        far = np.abs(action - clipped) > (space.high - space.low) / 10
        if far.mean() > 0.5:
            self._refuse(far, "action", f"is, like most actions, far outside {space}")
        if far.any():
            log.warning(f"{self.name}: {far.mean():.1%} of the actions are clipped to {space}.")
        return clipped

    def _refuse_spec(self, spec: Spec, owner: str) -> NoReturn:
        raise UsageError(f"{self.name} has {self.spec}, but {owner} has {spec}.")

    def _require_layout(self) -> None:
        """A fault of the reader, which would otherwise show up far from its cause."""
        seen, flag = self.spec.blank_seen(0), np.zeros(0, bool)
        wanted = seen | {f"next_{name}": blank for name, blank in seen.items()}
        wanted |= {"action": self.spec.blank_played(0), "terminated": flag, "truncated": flag}
        wanted |= {"open": flag} if "open" in self.columns else {}
        numbers = [f"{METRIC}{name}" for name in self.metrics]
        numbers += ["reward", *{"propensity", "time_diff"} & self.columns.keys()]
        wanted |= dict.fromkeys(numbers, np.zeros(0, np.float32))
        for name in sorted(wanted.keys() | self.columns.keys()):
            column, blank = self.columns.get(name), wanted.get(name)
            found = column is not None and (column.dtype.name, *column.shape)
            expected = blank is not None and (blank.dtype.name, len(self), *blank.shape[1:])
            if found != expected:
                raise UsageError(
                    f"The column {name} of {self.name} is {found or 'missing'}, "
                    f"but should be {expected or 'absent'}."
                )
        if not self.ended[-1]:
            raise UsageError(f"The last row of {self.name} is neither terminated nor truncated.")

    def _require_within(self, name: str, space: spaces.Space[Any]) -> None:
        column = self.columns[name]
        if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
            count = space.n if isinstance(space, spaces.Discrete) else space.nvec
            outside = (column < space.start) | (column >= space.start + count)
            self._refuse(outside, name, f"is not in {outline(space)}")
        elif isinstance(space, spaces.MultiBinary):
            self._refuse((column < 0) | (column > 1), name, "is neither 0 nor 1")

    def _require_legal_actions(self) -> None:
        picks = self.spec.unplayed(self.columns["action"]).reshape(len(self), -1)
        places = picks + np.cumsum([0, *self.spec.choices[:-1]])
        legal = np.take_along_axis(self.columns["mask"], places, 1)
        self._refuse(~legal, "action", "is an action that its row's mask forbids")

    def _refuse(self, bad: Array, name: str, problem: str) -> None:
        if bad.any():
            row, place = divmod(int(bad.argmax()), bad[0].size)
            value = self.columns[name][row].ravel()[place]
            raise UsageError(f"{self.name}, {self.locate(name, row, place)}: {value!s} {problem}.")
