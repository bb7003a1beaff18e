"""Options that several commands share, and how their text is read."""

import re
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from rlplug_core.errors import UsageError
from rlplug_core.settings import parse_value


def _count(text: str) -> int:
    """A whole number, also as 1e6, 100_000 or 100,000."""
    number = float(text.replace(",", "") if re.fullmatch(r"\d{1,3}(,\d{3})+", text) else text)
    if not number.is_integer():
        raise typer.BadParameter(f"{text} is not a whole number.")
    return int(number)


AsJson = Annotated[bool, Option("--json", help="Print JSON instead of tables.")]
EnvSet = Annotated[
    list[str] | None, Option("--env-set", metavar="KEY=VALUE", help="An environment option.")
]
Record = Annotated[Path | None, Option(help="A new folder for the transitions, as Parquet.")]
Steps = Annotated[int | None, Option(parser=_count, metavar="N", help="The budget in transitions.")]
Episodes = Annotated[int | None, Option(parser=_count, metavar="N", help="The budget in episodes.")]


def assignments(flag: str, texts: list[str] | None) -> dict[str, Any]:
    values = {}
    for text in texts or []:
        key, equals, value = text.partition("=")
        if not (key.strip() and equals):
            raise UsageError(f"{flag} takes KEY=VALUE, not {text!r}.")
        values[key.strip()] = parse_value(value)
    return values
