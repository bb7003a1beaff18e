"""Subcommands that plugins declare on their cards, such as `rlplug fctp`."""

import pkgutil
from typing import Any

import typer
from typer.core import TyperCommand, TyperGroup

from rlplug_core import registry
from rlplug_core.cards import Command
from rlplug_core.errors import UsageError, describe


class WithPluginCommands(TyperGroup):
    """Cards are read only for a word that is not built in, and for `--help`."""

    def list_commands(self, ctx: Any) -> list[str]:
        return list(dict.fromkeys([*super().list_commands(ctx), *_declared()]))

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if own := super().get_command(ctx, cmd_name):
            return own
        # A stand-in that is enough for `--help`. The plugin's code loads in `resolve_command`.
        claims = _declared().get(cmd_name)
        return claims and TyperCommand(cmd_name, help=next(iter(claims.values())).summary)

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        name, command, rest = super().resolve_command(ctx, args)
        return name, command if name is None or name in self.commands else _load(name), rest


def _declared() -> dict[str, dict[str, Command]]:
    """By name, then by the distribution that claims it."""
    commands: dict[str, dict[str, Command]] = {}
    for plugin in (plugin for group in registry.GROUPS for plugin in group.working()):
        for name, command in plugin.card.commands.items():
            commands.setdefault(name, {})[plugin.origin] = command
    return commands


def _load(name: str) -> Any:
    (origin, command), *others = (claims := _declared()[name]).items()
    if others:
        raise UsageError(f"{' and '.join(claims)} both add the command {name!r}. Uninstall one.")
    try:
        return typer.main.get_command(pkgutil.resolve_name(command.app))
    except Exception as error:
        raise UsageError(
            f"The command {name!r} from {origin} is broken: {describe(error)}"
        ) from error
