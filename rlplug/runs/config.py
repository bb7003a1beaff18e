"""What a run was asked to do, as users write it and as `config.toml` records it."""

import json
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import attrs
import tomli_w

from rlplug_core import registry
from rlplug_core.errors import UsageError, describe
from rlplug_core.settings import build, merge, nest, setting

FORMAT = 1  # of run folders and policy files
LARGEST_CONFIG = 1 << 24  # bytes; fitted feature types take about 500 each
FROM_OBJECT = "(a Python object)"  # stands for the path of a dataset that has none


@attrs.frozen(kw_only=True)
class Config:
    """One layer of a request. None means that the layer leaves the value to those below it."""

    algo: str | None = None
    env: str | None = None
    addons: tuple[str, ...] = ()
    preset: bool | None = None
    seed: int | None = setting(None, "", within=(0, 2**32 - 1))
    steps: int | None = setting(None, "", within=(1, 10**15))
    episodes: int | None = setting(None, "", within=(1, 10**15))
    passes: int | None = setting(None, "", within=(1, 10**9))  # over the data
    data: str | None = None
    demos: str | None = None
    stop_at: float | None = None
    warm_start: str | None = None
    device: str | None = None
    packages: tuple[str, ...] = ()  # that supplied the plugins: they settle a clash of names
    # What was passed from Python and has no name: it must be passed again.
    objects: tuple[str, ...] = ()
    settings: dict[str, Any] = attrs.field(factory=dict, converter=nest)
    options: dict[str, Any] = attrs.field(factory=dict, converter=nest)
    data_options: dict[str, Any] = attrs.field(factory=dict, converter=nest)
    demos_options: dict[str, Any] = attrs.field(factory=dict, converter=nest)
    names: dict[str, tuple[str, ...]] = attrs.field(
        factory=dict
    )  # of the data's inputs and actions
    offline: dict[str, Any] = attrs.field(factory=dict)  # a further layer, for a run on data

    @classmethod
    def from_table(cls, table: Mapping[str, Any]) -> Self:
        table = dict(table)
        require_known_format(table.pop("format", FORMAT))
        return build(cls, table, "key")

    def to_table(self) -> dict[str, Any]:
        given = {
            k: v for k, v in attrs.asdict(self, recurse=False).items() if v not in (None, (), {})
        }
        return {"format": FORMAT, **given}

    def to_toml(self) -> str:
        try:
            json.dumps(self.to_table())  # as policy files hold it; unlike TOML, JSON has no dates
            return tomli_w.dumps(self.to_table())
        except TypeError as error:
            raise UsageError(
                f"Settings and options must be plain values that a run can record: {error}. "
                "For anything else, pass a function that makes the environment."
            ) from None

    def under(self, over: "Config") -> "Config":
        """This layer, overridden by `over`."""
        values = attrs.asdict(self, recurse=False)
        if over.steps or over.episodes or over.passes:  # a budget is replaced as a whole
            values.update(steps=None, episodes=None, passes=None)
        given = {k: v for k, v in attrs.asdict(over, recurse=False).items() if v is not None}
        given["addons"] = (*(name for name in self.addons if name not in over.addons), *over.addons)
        given["objects"] = self.objects
        given["packages"] = (*self.packages, *over.packages)
        return Config(**merge(values, given))


def require_known_format(version: object) -> None:
    if version != FORMAT:
        raise UsageError(
            f"It has format {version!r}, and this rlplug reads {FORMAT}. Upgrade rlplug."
        )


def read_config(path: Path) -> Config:
    """A TOML file of rlplug's own, or a file of a kind that an installed add-on can read."""
    suffix = path.suffix.lower()
    addons = [] if suffix == ".toml" else registry.ADDONS.working()
    readers = [
        addon.card.config_readers[suffix] for addon in addons if suffix in addon.card.config_readers
    ]
    try:
        if len(readers) > 1:
            raise UsageError(f"More than one installed add-on reads {suffix} files.")
        if path.stat().st_size > LARGEST_CONFIG:
            raise UsageError(f"A config may have at most {LARGEST_CONFIG:,} bytes.")
        table = readers[0](path) if readers else tomllib.loads(path.read_text("utf-8-sig"))
        return Config.from_table(table)
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise UsageError(f"Cannot read {path}: it must be saved as UTF-8 text.") from None
    except (ValueError, RecursionError) as error:
        raise UsageError(f"Cannot read {path}: {describe(error)}") from None
