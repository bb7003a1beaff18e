"""What `list` and `show` tell, as plain data. It reads cards alone, so it answers at once."""

from collections.abc import Iterable, Iterator
from typing import Any

import attrs

from rlplug.runs.plan import baselines_of, settings_class
from rlplug.runs.presets import own_presets
from rlplug_core import registry
from rlplug_core.cards import Algorithm, Family, Preset, Reader
from rlplug_core.errors import unknown
from rlplug_core.registry import Broken, Group, Plugin
from rlplug_core.settings import choices_of

Entry = dict[str, Any]

_GROUPS: dict[str, Group[Any]] = {
    "algorithms": registry.ALGORITHMS,
    "environments": registry.FAMILIES,
    "addons": registry.ADDONS,
    "readers": registry.READERS,
}


def listing() -> dict[str, list[Entry]]:
    return {
        key: [row for plugin in group.all() for row in _rows(plugin)]
        for key, group in _GROUPS.items()
    }


def details(name: str) -> list[Entry]:
    """Everything that is called `name`: an algorithm, family, environment, add-on or reader."""
    if ":" in name:
        return [_environment(name)]
    bare = name.partition("@")[0]
    found = [_plugin(group, name) for group in _GROUPS.values() if bare in group.names()]
    if found:
        return found
    looks_like_an_id = name.rpartition("-v")[2].isdigit()
    if looks_like_an_id:
        return [_environment(name)]
    raise unknown("name", name, [row["name"] for rows in listing().values() for row in rows])


def _rows(plugin: Plugin[Any] | Broken) -> Iterator[Entry]:
    base = {"name": plugin.name, "origin": plugin.origin}
    if isinstance(plugin, Broken):
        yield base | {"summary": "", "spaces": "", "broken": plugin.error}
    elif isinstance(card := plugin.card, Family):
        for id, environment in {
            **card.environments,
            **({"ID": card.others} if card.others else {}),
        }.items():
            named = {"name": f"{plugin.name}:{id}", "family": plugin.name}
            yield base | named | {"summary": environment.summary, "spaces": environment.spaces}
    else:
        spaces = ", ".join(card.actions) if isinstance(card, Algorithm) else ""
        yield base | {"summary": card.summary, "spaces": spaces}


def _plugin(group: Group[Any], name: str) -> Entry:
    plugin = group.find(name)
    card = plugin.card
    entry = {
        "name": plugin.name,
        "kind": group.noun,
        "origin": plugin.origin,
        "summary": card.summary,
    }
    if isinstance(card, Family):
        options = _fields(card.others.options) if card.others else []
        return entry | {
            "environments": list(_rows(plugin)),
            "options": options,
            "presets": _presets(card.presets),
        }
    if isinstance(card, Reader):
        return entry | {"data_options": _fields(card.options), "presets": []}
    if not isinstance(card, Algorithm):
        return entry | {
            "settings": _fields(card.settings, f"{plugin.name}."),
            "presets": _presets(card.presets),
        }
    kind = settings_class(plugin)
    theirs = [
        p
        for family in registry.FAMILIES.working()
        for p in family.card.presets
        if p.algo == plugin.name
    ]
    about = {"spaces": f"{', '.join(card.actions)} actions", "default_steps": kind.default_steps}
    return (
        entry
        | about
        | {"settings": _fields(kind), "presets": _presets([*own_presets(plugin), *theirs])}
    )


def _environment(name: str) -> Entry:
    environment = registry.find_environment(name)
    family, card = environment.family, environment.card
    plain = f"{family.name}:{environment.id}"
    presets = [*family.card.presets]
    presets += [p for plugin in registry.ALGORITHMS.working() for p in own_presets(plugin)]
    return {
        "name": environment.name,
        "kind": "environment",
        "origin": family.origin,
        "summary": card.summary,
        "spaces": card.spaces,
        "options": _fields(card.options),
        "baselines": baselines_of(environment),
        "presets": _presets(p for p in presets if p.applies_to(p.algo, plain)),
    }


def _fields(kind: type, prefix: str = "") -> list[Entry]:
    return [
        {
            "name": "(any other)" if field.metadata.get("rest") else prefix + field.name,
            "default": field.default.factory()
            if hasattr(field.default, "factory")
            else field.default,
            "help": field.metadata.get("help", ""),
            "range": field.metadata.get("range") or ", ".join(choices_of(kind, field.name)),
        }
        for field in attrs.fields(kind)
    ]


def _presets(presets: Iterable[Preset]) -> list[Entry]:
    return [{"name": str(preset), **attrs.asdict(preset)} for preset in presets]
