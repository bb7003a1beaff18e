"""Results go to stdout and everything else to stderr. Text is never read as markup."""

from rich.console import Console

out = Console(markup=False, highlight=False, emoji=False)
err = Console(markup=False, highlight=False, emoji=False, stderr=True)


def say(message: str, style: str | None = None) -> None:
    """One line on stderr, never wrapped, so that a command in it can be copied."""
    err.print(message, style=style, soft_wrap=True)


def number(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
