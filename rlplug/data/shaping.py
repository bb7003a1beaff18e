"""Spread flat columns over the spaces of a spec, or find a spec that suits them."""

import math
from typing import Any, Literal

import numpy as np
from gymnasium import Space, spaces

from rlplug.data.dataset import Dataset
from rlplug.data.rows import Rows
from rlplug.envs.spaces import Array, outline
from rlplug.envs.spec import Spec
from rlplug_core.errors import UsageError

MOST_ACTIONS = 1_000_000


def infer_actions(
    rows: Rows,
    kind: Literal["auto", "discrete", "continuous"] = "auto",
    count: int | None = None,
    bounds: tuple[Array, Array] | None = None,
) -> Space[Any]:
    """The space that the logged actions span. `count` or `bounds` (low, high) widen or fix it."""
    action, mask = rows.columns["action"], rows.columns.get("mask")
    rows.refuse(~np.isfinite(action), "action", "{} is not a finite number")
    low, high = action.min(0), action.max(0)
    chosen = kind == "discrete" or bool(count) or mask is not None
    if not chosen and (kind == "continuous" or bounds or (action % 1).any()):
        flat = low == high
        low, high = bounds or (low - flat, high + flat)
        if {low.size, high.size} - {1, action.shape[1]} or (low >= high).any():
            raise UsageError(
                f"The bounds of the actions of {rows.name} need a low below a high, "
                f"either once or for each of the {action.shape[1]} dimensions."
            )
        ends = [np.full(action.shape[1], end, np.float32) for end in (low, high)]
        return spaces.Box(ends[0], ends[1])
    rows.refuse(action % 1 != 0, "action", "{} is not a whole number")
    if mask is not None and action.shape[1] == 1:
        count = count or mask.shape[1]
    if count:
        low, sizes = np.where((low >= 0) & (high < count), 0, low), np.full(len(low), count)
    else:
        sizes = high - low + 1
        far = (action - low >= MOST_ACTIONS) | (np.abs(action) > 2**53)
        rows.refuse(far, "action", f"{{}} makes over {MOST_ACTIONS:,} actions")
        used = np.array([len(np.unique(part)) for part in action.T])
        if not chosen and (sizes > 2 * used).any():
            raise UsageError(
                f"The actions of {rows.name} are whole numbers from {low.min():g} to "
                f"{high.max():g}, but most in between never occur. Say what they are with the "
                "option action_type=discrete or action_type=continuous."
            )
    if len(sizes) == 1:
        return spaces.Discrete(int(sizes[0]), start=int(low[0]))
    return spaces.MultiDiscrete(sizes.astype(np.int64), start=low.astype(np.int64))


def shaped(rows: Rows, observations: Space[Any] | None, actions: Space[Any]) -> Dataset:
    """A dataset from the result of `timeline`. Without `observations` they are a flat Box.

    The leaves of a Dict or Tuple take the values of `obs` in turn, a Dict's by sorted key.
    """
    columns = dict(rows.columns)
    if observations is None:
        observations = spaces.Box(-np.inf, np.inf, columns["obs"].shape[1:])
    features = columns["candidates"].shape[2] if "candidates" in columns else 0
    masks = [columns.pop(name) for name in ("mask", "next_mask") if name in columns]
    spec = Spec(observations, actions, bool(features) or not all(m.all() for m in masks), features)
    if masks:
        _require_width(rows, "mask", spec.action_size if spec.choices else 0, actions)
    if spec.masked:
        columns["mask"], columns["next_mask"] = masks
    _require_width(rows, "action", math.prod(actions.shape or ()), actions)
    columns["action"] = _cast(rows, "action", slice(None), spec.blank_played(0))

    origins: dict[str, tuple[str, int]] = {}
    edges = np.cumsum([0, *(math.prod(leaf.shape) for leaf in spec.leaves)]).tolist()
    for prefix in ("", "next_"):
        _require_width(rows, flat := f"{prefix}obs", edges[-1], observations)
        del columns[flat]
        for leaf, start, stop in zip(spec.leaves, edges, edges[1:], strict=False):
            blank = np.zeros((0, *leaf.shape), leaf.dtype)
            columns[prefix + leaf.column] = _cast(rows, flat, slice(start, stop), blank)
            origins[prefix + leaf.column] = flat, start
    locate = rows.locate

    def where(name: str, row: int, place: int) -> str:
        flat, start = origins.get(name, (name, 0))
        return locate(flat, row, start + place)

    return Dataset(name=rows.name, spec=spec, columns=columns, locate=where)


def _require_width(rows: Rows, name: str, width: int, space: Space[Any]) -> None:
    if (found := rows.columns[name].shape[1]) != width:
        first, last = (rows.locate(name, 0, place) for place in (0, found - 1))
        span = first if first == last else f"{first} to {last.rpartition(', ')[2]}"
        raise UsageError(
            f"{rows.name}, {span}: {name} has {found} value{'s' * (found != 1)}, "
            f"but {outline(space)} needs {width}."
        )


def _cast(rows: Rows, name: str, part: slice, blank: Array) -> Array:
    """Some values of each row in the type and shape of `blank`. None is rounded or wrapped."""
    values = rows.columns[name][:, part]
    with np.errstate(invalid="ignore", over="ignore"):
        cast = np.ascontiguousarray(values, blank.dtype)
    if blank.dtype.kind != "f" and (cast != values).any():
        bad = np.zeros(rows.columns[name].shape, bool)
        bad[:, part] = cast != values
        rows.refuse(bad, name, f"{{}} is not a whole number that fits {blank.dtype}")
    return cast.reshape(-1, *blank.shape[1:])
