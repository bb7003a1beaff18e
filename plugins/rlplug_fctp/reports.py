"""Best-known values, which only reports ever see, and the files that plans are written to."""

import csv
import io
import json
import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rlplug import RunError, UsageError
from rlplug_fctp.solver import Solution

_COLUMNS = "instance", "best_known"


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
        try:
            lines = path.read_text("utf-8-sig").splitlines()
            self._values = _parse(lines)
        except OSError as error:
            raise UsageError(f"Cannot read {path}: {error.strerror}.") from None
        except (UnicodeDecodeError, csv.Error):
            raise UsageError(f"Cannot read {path}. It is not a CSV file in UTF-8.") from None
        except UsageError as error:
            raise UsageError(f"Cannot read {path}. {error}") from None

    def of(self, file: Path) -> float | None:
        """A row may name the file with or without its suffix."""
        return self._values.get(file.name.lower(), self._values.get(file.stem.lower()))


def _parse(lines: Sequence[str]) -> dict[str, float]:
    start, delimiter, columns = _header(lines)
    values: dict[str, float] = {}
    for number, row in enumerate(csv.reader(lines[start:], delimiter=delimiter), start + 1):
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
    return values


def _header(lines: Sequence[str]) -> tuple[int, str, list[int]]:
    """The header's line number and delimiter, and the places of the two columns."""
    for number, line in enumerate(lines, 1):
        for delimiter in ",;\t":
            cells = next(csv.reader([line.replace("-", "_")], delimiter=delimiter), [])
            names = ["_".join(cell.lower().split()) for cell in cells]
            if set(_COLUMNS) <= set(names):
                return number, delimiter, [names.index(column) for column in _COLUMNS]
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
    path = path.resolve()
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
