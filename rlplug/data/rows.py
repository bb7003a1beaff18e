"""Put logged rows in order, give each its successor, and settle how each episode ends."""

from collections.abc import Callable, Mapping

import attrs
import numpy as np

from rlplug.envs.spaces import Array
from rlplug_core.errors import UsageError

Locate = Callable[[str, int, int], str]

_SEEN = ("obs", "mask", "candidates")
_MARKS = ("episode", "step", "closing", "terminated", "truncated", "done")


@attrs.frozen(kw_only=True, eq=False)
class Rows:
    """Flat columns as a file has them. The names are a `Dataset`'s, and these may be added:

    - `episode` (whole numbers) and `step` group and order the rows;
    - `done` is an ending that may be a termination or a time limit;
    - `closing` is a row with no action, which only supplies its episode's last observation.

    `obs` is [rows, n] float32 and `action` [rows, k]. Flags and `next_` columns may be absent.
    """

    name: str
    columns: Mapping[str, Array]
    locate: Locate  # as a `Dataset`'s

    def refuse(self, bad: Array, name: str, problem: str) -> None:
        """Raise for the first value that is `bad`, if any. "{}" in `problem` stands for it."""
        if bad.any():
            row, place = divmod(int(bad.argmax()), bad[0].size)
            value = self.columns[name][row].ravel()[place]
            problem = problem.replace("{}", f"{value:g}")
            raise UsageError(f"{self.name}, {self.locate(name, row, place)}: {problem}.")


def timeline(
    rows: Rows, step_limit: int | None = None, *, keep_last: bool = True, gaps: bool = False
) -> Rows:
    """Transitions in order, with every `next_` column, `terminated` and `truncated`.

    An ending of unknown cause is a termination, unless the episode has `step_limit` steps. A
    last row with no next observation is left out without `keep_last`, and if truncated is `open`.
    With `gaps`, `time_diff` is the distance to the following `step`.
    """
    if not len(rows.columns["reward"]):
        raise UsageError(f"{rows.name} holds no transition.")
    rows = _in_order(rows)
    given, count = rows.columns, len(rows.columns["reward"])
    closing, terminated, truncated, done = (
        given.get(name, np.zeros(count, bool)).copy() for name in _MARKS[2:]
    )
    joined = _joined(rows)
    closed = joined & np.append(closing[1:], False) & ~closing
    for flag in (terminated, truncated, done):  # it may stand in either of the last two rows
        flag[closed] |= flag[1:][closed[:-1]]
    if "terminated" in given:
        truncated |= done & ~terminated
    if "next_mask" in given:
        done |= ~given["next_mask"].any(1)
    flagged = terminated | truncated | done
    _require_closing_at_ends(rows, closing, closed, joined, flagged)
    if "episode" in given and not {"step", "next_obs"} & given.keys():
        again = np.append(False, (flagged & joined & ~closed)[:-1])
        problem = "its episode has already ended. Put the rows in order, or add a column step"
        rows.refuse(again, "reward", problem)
    last = (flagged | closed | ~joined) & ~closing

    # Where endings are marked, or next observations given, an unmarked one is a log cut short.
    marks_ends = bool({"terminated", "done", "next_obs"} & given.keys())
    unmarked = last & ~flagged
    (truncated if marks_ends else done)[unmarked] = True
    vague = done & ~terminated & ~truncated
    steps = np.diff(np.cumsum(~closing)[last], prepend=0)
    truncated[last] |= vague[last] & (steps == (step_limit or 0))
    terminated |= vague & ~truncated

    follows = ~last | closed
    unknown = last & ~closed
    if "next_obs" in given:
        unknown[unknown] = np.isnan(given["next_obs"][unknown]).all(1)
    dropped = unknown & (not keep_last)
    truncated[:-1] |= dropped[1:] & ~last[:-1]
    kept = np.flatnonzero(~dropped & ~closing)
    if not len(kept):
        raise UsageError(f"{rows.name} holds no transition with a next observation.")

    result = _paired(rows, kept, follows[kept], unknown[kept])
    flags = {"terminated": terminated[kept], "truncated": truncated[kept]}
    if (is_open := (unknown & ~terminated)[kept]).any():
        flags["open"] = is_open
    if gaps:
        flags["time_diff"] = (given["step"][kept + follows[kept]] - given["step"][kept]).astype(
            "f4"
        )
    return attrs.evolve(result, columns={**result.columns, **flags})


def _in_order(rows: Rows) -> Rows:
    """Episodes as they first appear, each by its steps. Without ids, the file's order stands."""
    if (episode := rows.columns.get("episode")) is None:
        return rows
    step, same = rows.columns.get("step"), episode[1:] == episode[:-1]
    if (episode[1:] >= episode[:-1]).all() and (step is None or (np.diff(step)[same] > 0).all()):
        return rows
    order = np.argsort(episode, kind="stable") if step is None else np.lexsort((step, episode))
    ordered = Rows(
        name=rows.name,
        columns={name: column.take(order, 0) for name, column in rows.columns.items()},
        locate=_through(rows.locate, order),
    )
    if step is not None:
        again = (np.diff(episode[order]) == 0) & (np.diff(step[order]) == 0)
        first = ordered.locate("step", int(again.argmax()), 0)
        ordered.refuse(np.append(False, again), "step", f"its episode has this step at {first}")
    return ordered


def _through(locate: Locate, origin: Array) -> Locate:
    return lambda name, row, place: locate(name, int(origin[row]), place)


def _joined(rows: Rows) -> Array:
    """Whether the following row carries on from each row, leaving flags aside."""
    given = rows.columns
    joined = np.ones(len(given["reward"]) - 1, bool)
    doubtful = joined.copy()
    if "step" in given:
        joined &= np.diff(given["step"]) > 0
    if "episode" in given:
        joined &= np.diff(given["episode"]) == 0
        # An id is trusted only with consecutive steps: rows may be shuffled, or a sample.
        doubtful &= np.diff(given["step"]) > 1 if "step" in given else True
    if "next_obs" in given:
        suspects = np.flatnonzero(joined & doubtful)
        for part in np.array_split(suspects, given["obs"].size // 2**20 + 1):
            after, before = given["next_obs"][part], given["obs"][part + 1]
            joined[part] = np.isclose(after, before, 1e-4, 1e-6, equal_nan=True).all(1)
    return np.append(joined, False)


def _require_closing_at_ends(
    rows: Rows, closing: Array, closed: Array, joined: Array, flagged: Array
) -> None:
    """A blank action anywhere else is a slip, which must not pass for the end of an episode."""
    follows_action = np.append(False, closed[:-1])
    at_end = ~joined | (follows_action & np.append(False, flagged[:-1]))
    rows.refuse(closing & ~at_end, "action", "there is no action, but the episode goes on")
    rows.refuse(
        closing & (np.nan_to_num(rows.columns["reward"]) != 0),
        "reward",
        "the reward {} has no action. A reward belongs in the row of the action that earned it",
    )


def _paired(rows: Rows, kept: Array, follows: Array, unknown: Array) -> Rows:
    """The rows `kept`. What they lack of the next step comes from the following row.

    A last row whose next observation is `unknown` repeats its own, which nothing reads.
    """
    given, locate, after = dict(rows.columns), rows.locate, kept + follows
    whole = len(kept) == len(given["reward"])
    if "next_mask" in given and "mask" not in given:
        given["mask"] = np.ones_like(given["next_mask"])
        given["mask"][after[follows]] = given["next_mask"][kept[follows]]
    columns = {
        name: column if whole else column.take(kept, 0)
        for name, column in given.items()
        if name not in _MARKS
    }
    borrowed = {f"next_{name}" for name in _SEEN if name in given} - given.keys()
    for name in borrowed:
        columns[name] = given[name.removeprefix("next_")].take(after, 0)
    if unknown.any():
        columns["next_obs"] = np.where(unknown[:, None], columns["obs"], columns["next_obs"])
    if (mask := columns.get("next_mask")) is not None:
        # The flags now say how the episode ended; an empty mask would turn it into a termination.
        ended = ~follows | given["closing"][after] if "closing" in given else ~follows
        columns["next_mask"] = mask | (ended & ~mask.any(1))[:, None]

    def where(name: str, row: int, place: int) -> str:
        if name in borrowed:
            return locate(name.removeprefix("next_"), int(after[row]), place)
        return locate(name, int(kept[row]), place)

    return Rows(name=rows.name, columns=columns, locate=where)
