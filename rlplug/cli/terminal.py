"""Results go to stdout and everything else to stderr. Text is never read as markup."""

import contextlib
import sys

from rich.console import Console

out = Console(markup=False, highlight=False, emoji=False)
err = Console(markup=False, highlight=False, emoji=False, stderr=True)


def say(message: str, style: str | None = None) -> None:
    """One line on stderr, never wrapped, so that a command in it can be copied."""
    err.print(message, style=style, soft_wrap=True)


def prints_on_stderr() -> contextlib.AbstractContextManager[object]:
    """Keep whatever plugins and environments print out of the results."""
    return contextlib.redirect_stdout(sys.stderr)


def number(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
