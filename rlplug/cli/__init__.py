"""The `rlplug` command: it parses, calls `rlplug.runs`, and prints."""

import sys

from rlplug.cli.commands import app
from rlplug.cli.terminal import say
from rlplug_core.errors import RlplugError


def main() -> None:
    try:
        app(prog_name="rlplug")
    except RlplugError as error:
        say(f"Error: {error}", "red")
        sys.exit(error.exit_code)
