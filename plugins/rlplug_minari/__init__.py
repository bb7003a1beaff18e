"""Reads datasets in Minari's format, from a folder or by id. It never downloads one."""

import os
import re
from pathlib import Path

import attrs

from rlplug import Reader, setting


@attrs.frozen(kw_only=True)
class Options:
    propensity: str | None = setting(
        None, "The info with the logged action's probability. None: propensity or action_prob."
    )
    mask: str | None = setting(None, "The info with the legal actions. None: action_mask.")
    metrics: tuple[str, ...] = setting((), "Infos that hold further signals.")


def store() -> Path:
    return Path(os.environ.get("MINARI_DATASETS_PATH") or "~/.minari/datasets").expanduser()


def data_folder(path: Path) -> Path | None:
    """Where `metadata.json` is, from a dataset's folder, its `data`, its HDF5 file or its id."""
    places = [path / "data", path, store() / path / "data"]
    if path.name == "main_data.hdf5":
        places.append(path.parent)
    return next((place for place in places if os.path.isfile(place / "metadata.json")), None)


def _recognizes(path: Path) -> bool:
    is_id = not path.is_absolute() and re.fullmatch(r"[-\w/]+-v\d+", path.as_posix())
    return data_folder(path) is not None or bool(is_id and not path.exists())


card = Reader(
    summary="A Minari dataset, by folder or id.",
    hooks="rlplug_minari.hooks",
    options=Options,
    recognizes=_recognizes,
)
