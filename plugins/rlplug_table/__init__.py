"""Reads a user's own table of logged decisions: CSV, TSV or Parquet."""

import re
from pathlib import Path
from typing import Literal

import attrs

from rlplug import Reader, setting

Names = tuple[str, ...] | str | None


@attrs.frozen(kw_only=True)
class Options:
    """An option that names columns replaces the usual names. It may use * as a wildcard."""

    obs: Names = setting(None, "The columns of the observation, in order.")
    next_obs: Names = setting(None, "The columns of the next observation.")
    action: Names = setting(None, "The column of the action, or one for each dimension.")
    reward: str | None = setting(None, "The column of the reward.")
    terminated: str | None = setting(None, "The column that marks a true ending.")
    truncated: str | None = setting(None, "The column that marks an episode cut short.")
    done: str | None = setting(None, "The column that marks an ending of either kind.")
    episode: str | None = setting(None, "The column of the episode's id.")
    step: str | None = setting(None, "The column that orders an episode's rows.")
    propensity: str | None = setting(None, "The column of the logged action's probability.")
    time_diff: str | None = setting(None, "The column of the time until the next decision.")
    mask: Names = setting(None, "The columns that say which actions were legal.")
    next_mask: Names = setting(None, "The same for the next step.")
    metrics: Names = setting(None, "The columns of further signals.")
    ignore: Names = setting(None, "Columns to leave out.")

    action_names: tuple[str | int, ...] = setting((), "The names of discrete actions, in order.")
    action_type: Literal["auto", "discrete", "continuous"] = setting(
        "auto", "Without an environment, what the actions are. auto: discrete if whole numbers."
    )
    action_count: int | None = setting(
        None, "Without an environment, how many actions there are.", within=(1, 1_000_000)
    )
    action_low: tuple[float, ...] | float | None = setting(
        None, "Without an environment, the least continuous action. None: the least logged."
    )
    action_high: tuple[float, ...] | float | None = setting(None, "The same for the greatest.")
    episodes: Literal["marked", "rows", "one"] = setting(
        "marked", "marked: by columns. rows: each row is a whole episode. one: one unending task."
    )
    step_limit: int | None = setting(
        None, "Episodes this long were truncated. None: the environment's. 0: no limit.", least=0
    )
    allow_missing: bool = setting(False, "Take an empty observation cell as a missing feature.")
    decimal: Literal["auto", ".", ","] = setting(
        "auto", "The decimal mark. Once it is named, the other may separate thousands."
    )
    encoding: str = setting("utf-8-sig", "The encoding of a text file.")


def parquet_files(folder: Path) -> list[Path]:
    """Those of a table that was saved in parts, as Spark and Dask do: part 2 before part 10."""
    return sorted(folder.glob("[!._]*.parquet"), key=lambda path: (len(path.name), path.name))


def _recognizes(path: Path) -> bool:
    if path.is_dir():
        return bool(parquet_files(path))
    return bool(re.search(r"\.((csv|tsv|txt)(\.gz|\.bz2)?|parquet|pq)$", path.name, re.I))


card = Reader(
    summary="Your own CSV, TSV or Parquet table.",
    hooks="rlplug_table.hooks",
    options=Options,
    recognizes=_recognizes,
)
