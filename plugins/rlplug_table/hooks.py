"""Read a table as a dataset."""

import importlib.util
from typing import Any

import attrs
import numpy as np
from gymnasium import Space, spaces

from rlplug import UsageError, hookimpl, missing_extra
from rlplug.data import Dataset, Rows, Source, fit_features, infer_actions, shaped, timeline
from rlplug.envs import Spec
from rlplug_table import Options

_WIDE = ("obs", "next_obs", "action", "mask", "next_mask")
_FLAGS = ("terminated", "truncated", "done")


@hookimpl
def read_data(source: Source, options: Options) -> Dataset:
    if importlib.util.find_spec("pyarrow") is None:
        raise missing_extra("Reading a table", "data")
    from rlplug_table.loading import load

    spec = source.spec
    limit = source.max_steps if options.step_limit is None else options.step_limit
    rows, inputs = load(source, options)
    rows = timeline(_with_episodes(_typed(rows, options), options), limit)
    if spec and options.action_names:
        rows = _counted_from_start(rows, spec, len(options.action_names))
    actions = spec.actions if spec else _inferred_actions(rows, options)
    dataset = shaped(rows, spec.observations if spec else None, actions)
    flat = "obs" in dataset.columns and dataset.columns["obs"].ndim == 2
    names = {"obs": inputs if flat else [], "action": [str(name) for name in options.action_names]}
    dataset = attrs.evolve(dataset, names=names)
    if not options.allow_missing:
        return dataset
    if not isinstance(box := dataset.spec.observations, spaces.Box) or len(box.shape) != 1:
        raise UsageError(f"allow_missing needs observations in a flat Box, not {box}.")
    return attrs.evolve(dataset, features=fit_features(dataset.columns["obs"]))


def _typed(rows: Rows, options: Options) -> Rows:
    """Flags and masks as booleans, and no cell empty that must have a value."""
    columns = dict(rows.columns)
    closing = np.asarray(np.isnan(columns["action"]).all(1)) & ("next_obs" not in columns)
    for role, column in rows.columns.items():
        if role == "episode":
            continue
        if role not in _WIDE and column.shape[1] > 1:
            raise UsageError(f"{rows.name}, {rows.locate(role, 0, 0)}: it must be one number.")
        empty = np.isnan(column)
        if role == "step" or (role == "obs" and not options.allow_missing):
            hint = ". If it may be, use the option allow_missing=true" * (role == "obs")
            rows.refuse(empty, role, f"the cell is empty or NaN{hint}")
        elif role not in (*_FLAGS, "obs", "next_obs", "next_mask", "propensity"):
            rows.refuse(empty & ~closing[:, None], role, "the cell is empty or NaN")
        if role in _FLAGS or role.endswith("mask"):
            rows.refuse(~empty & (column != 0) & (column != 1), role, "{} is neither 0 nor 1")
            column = column == 1 if role in _FLAGS else column != 0
        columns[role] = column if role in _WIDE else column[:, 0]
    for role in ("obs", "mask"):
        sizes = [columns[name].shape[1] for name in (role, f"next_{role}") if name in columns]
        if len(set(sizes)) > 1:
            raise UsageError(
                f"{rows.name}, {rows.locate(f'next_{role}', 0, 0)}: "
                f"next_{role} has {sizes[1]} values, but {role} has {sizes[0]}."
            )
    return attrs.evolve(rows, columns=columns | {"closing": closing})


def _with_episodes(rows: Rows, options: Options) -> Rows:
    columns, step = dict(rows.columns), rows.columns.get("step")
    if options.episodes != "marked":
        for role in ("episode", *_FLAGS):
            columns.pop(role, None)
        count = len(columns["reward"])
        columns["terminated"] = np.full(count, options.episodes == "rows")
        if options.episodes == "one":
            columns["episode"] = np.zeros(count, np.int8)
        return attrs.evolve(rows, columns=columns)
    if "episode" in columns:
        return rows
    restarts = np.zeros(1, bool) if step is None else np.append(False, np.diff(step) <= 0)
    if not restarts.any() and not columns.keys() & _FLAGS:
        raise UsageError(
            f"No column of {rows.name} says where episodes end. Add or name episode, terminated "
            "or done; or use the option episodes=rows if each row stands alone, or episodes=one."
        )
    if step is not None and "next_obs" not in columns:
        problem = "step {} is out of order. Sort the rows, or add a column episode"
        rows.refuse(restarts & (step > step.min()), "step", problem)
    return rows


def _counted_from_start(rows: Rows, spec: Spec, names: int) -> Rows:
    if set(spec.choices) != {names}:
        raise UsageError(f"action_names has {names} names, but the actions are {spec.actions}.")
    start = np.ravel(spec.action_frame()[0])
    if len(start) != rows.columns["action"].shape[1]:
        return rows  # `shaped` says why
    return attrs.evolve(rows, columns={**rows.columns, "action": rows.columns["action"] + start})


def _inferred_actions(rows: Rows, options: Options) -> Space[Any]:
    low, high = options.action_low, options.action_high
    if (low is None) != (high is None):
        raise UsageError("Give both action_low and action_high, or neither.")
    bounds = None if low is None or high is None else (np.ravel(low), np.ravel(high))
    count = len(options.action_names) or options.action_count
    return infer_actions(rows, options.action_type, count, bounds)
