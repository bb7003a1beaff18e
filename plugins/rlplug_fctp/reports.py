"""Best-known values, which only reports ever see, and the files that plans are written to."""

import csv
import io
import json
import math
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from rlplug import RunError, UsageError
from rlplug_fctp.formats import lines_of
from rlplug_fctp.solver import Solution

_COLUMNS = "instance", "best_known"
_MAYBE_THOUSANDS = re.compile(r"[1-9][0-9]{0,2}\.[0-9]{3}")


def gap(cost: float, reference: float) -> float | None:
    """How far `cost` is above `reference`, in percent."""
    if cost == reference:
        return 0.0
    return 100 * (cost / reference - 1) if reference else None


def as_record(solution: Solution, best_known: float | None) -> dict[str, Any]:
    record = {
        "instance": solution.instance,
        "cost": solution.cost,
        "lower_bound": solution.lower_bound,
        "gap": gap(solution.cost, solution.lower_bound),
    }
    if best_known is not None:
        record |= {"best_known": best_known, "gap_to_best_known": gap(solution.cost, best_known)}
    return record | {"flows": solution.flows.tolist()}


class BestKnown:
    """The columns `instance` and `best_known` of a CSV file."""

    def __init__(self, path: Path) -> None:
        with lines_of(path) as lines:
            try:
                self._values = _parse(iter(lines))
            except csv.Error:
                raise UsageError("It is not a CSV file.") from None

    def of(self, file: Path) -> float | None:
        """A row may give the file's path, or its name with or without the suffix."""
        names = map(str.lower, (file.as_posix(), file.name, file.stem))
        return next((self._values[name] for name in names if name in self._values), None)


def _parse(lines: Iterator[str]) -> dict[str, float]:
    start, delimiter, header = _header(lines)
    columns = [header.index(column) for column in _COLUMNS]
    values: dict[str, float] = {}
    doubt, has_decimals = None, False
    for number, row in enumerate(csv.reader(lines, delimiter=delimiter), start + 1):
        if any(map(str.strip, row[len(header) :])):
            raise UsageError(
                f"Line {number} has more cells than the header. Write a cost as 52903 or 52903.5."
            )
        name, text = (row[at].strip() if at < len(row) else "" for at in columns)
        if not (name and text):
            continue
        try:
            value = float(text)
        except ValueError:
            value = math.nan
        if not 0 <= value < math.inf:
            raise UsageError(f"Line {number} has {text!r}, not a cost such as 52903 or 52903.5.")
        if values.setdefault(name.lower(), value) != value:
            raise UsageError(f"Line {number} gives {name!r} a second, different value.")
        if _MAYBE_THOUSANDS.fullmatch(text):
            doubt = doubt or (number, text)
        elif "." in text:
            has_decimals = True
    if doubt and not has_decimals:
        number, text = doubt
        raise UsageError(
            f"Line {number} has {text!r}, whose point may mark thousands or decimals. "
            f"Write {text.replace('.', '')} or {text}0."
        )
    return values


def _header(lines: Iterable[str]) -> tuple[int, str, list[str]]:
    """The header's line number, delimiter and names."""
    for number, line in enumerate(lines, 1):
        for delimiter in ",;\t":
            cells = next(csv.reader([line.replace("-", "_")], delimiter=delimiter), [])
            names = ["_".join(cell.lower().split()) for cell in cells]
            if set(_COLUMNS) <= set(names):
                return number, delimiter, names
    raise UsageError("It needs a header with the columns instance and best_known.")


def plans_as_csv(records: Sequence[dict[str, Any]]) -> str:
    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    writer.writerow(["instance", "source", "sink", "amount"])
    for record in records:
        name = record["instance"]
        name = f"'{name}" if name.startswith(tuple("=+-@\t\r")) else name  # never a formula
        writer.writerows([name, *flow] for flow in record["flows"])
    return text.getvalue()


def write_plans(path: Path, records: Sequence[dict[str, Any]]) -> None:
    if path.suffix.lower() in (".json", ".jsonl"):
        write_whole(path, "".join(json.dumps(record) + "\n" for record in records))
    else:
        write_whole(path, plans_as_csv(records))


def write_whole(path: Path, text: str) -> None:
    """A kill leaves the old file or the new one, never a part."""
    path = Path(os.path.realpath(path))
    draft = path.with_name(f".{os.getpid()}.draft")
    try:
        with draft.open("w", encoding="utf-8", errors="surrogateescape") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        raise RunError(f"Cannot write {path}: {error.strerror}.") from None
    finally:
        draft.unlink(missing_ok=True)
