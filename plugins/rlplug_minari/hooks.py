"""Read a Minari dataset."""

import functools
import importlib.util
import io
import json
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import attrs
import numpy as np
from gymnasium import Space, spaces

from rlplug import UsageError, hookimpl, missing_extra
from rlplug.data import METRIC, Dataset, Source
from rlplug.envs import Array, Spec
from rlplug_minari import Options, data_folder, store
from rlplug_minari.storage import Episode, arrow_episodes, hdf5_episodes

_PROPENSITIES = ("propensity", "action_prob", "action_probability")


@hookimpl
def read_data(source: Source, options: Options) -> Dataset:
    if (folder := data_folder(source.path)) is None:
        raise UsageError(
            f"There is no Minari dataset {source.path}, here or in {store()}. "
            f"To fetch a public one: minari download {source.path}"
        )
    if not all(map(importlib.util.find_spec, ("minari", "h5py", "pyarrow"))):
        raise missing_extra("Reading a Minari dataset", "minari")
    try:
        return _read(source, folder, options)
    except (ValueError, LookupError, TypeError, AssertionError, NotImplementedError) as error:
        raise UsageError(f"{source.path} is damaged, or no Minari dataset: {error!r}.") from None


def _read(source: Source, folder: Path, options: Options) -> Dataset:
    metadata = json.loads((folder / "metadata.json").read_bytes())
    count, format = metadata["total_episodes"], metadata.get("data_format", "hdf5")
    if format not in ("hdf5", "arrow", "parquet"):
        raise UsageError(f"{source.path} has the data_format {format!r}, which is unknown.")
    spec = Spec(_space(source, metadata, "observation"), _space(source, metadata, "action"))
    _ = spec.leaves, spec.action_kind  # refuses unsupported spaces by name
    gathered = _Gathered(str(source.path), spec, options, metadata.get("jpeg_encoding", True))
    hdf5 = format == "hdf5"
    for number, episode in enumerate(
        hdf5_episodes(folder, count) if hdf5 else arrow_episodes(folder, count, format)
    ):
        gathered.add(number, episode)
        source.progress((number + 1) / count)
    return gathered.dataset()


def _space(source: Source, metadata: Mapping[str, Any], part: str) -> Space[Any]:
    from minari.serialization import deserialize_space

    if stored := metadata.get(f"{part}_space"):
        space: Space[Any] = deserialize_space(stored)
    elif source.spec:
        space = getattr(source.spec, f"{part}s")
    else:  # Minari would build `env_spec`, and so import whatever module the file names
        raise UsageError(f"{source.path} does not state its {part}_space. Name an --env that does.")
    return space


class _Gathered:
    """The episodes so far, by column."""

    def __init__(self, name: str, spec: Spec, options: Options, jpeg: bool) -> None:
        self.name, self.spec, self.options = name, spec, options
        self.images = {leaf.column for leaf in spec.leaves if jpeg and _is_image(leaf.space)}
        self.blocks: dict[str, list[Array]] = defaultdict(list)
        self.fields = {leaf.column: ("observations", *leaf.path) for leaf in spec.leaves}
        self.fields |= {"action": ("actions",), "reward": ("rewards",)}
        self.fields |= {"terminated": ("terminations",), "truncated": ("truncations",)}
        self.number = 0

    @functools.cached_property
    def seen(self) -> dict[str, Array]:
        """The columns that have one entry more than an episode has steps."""
        return attrs.evolve(self.spec, masked=True).blank_seen(0)

    @functools.cached_property
    def blanks(self) -> dict[str, Array]:
        flags = dict.fromkeys(("terminated", "truncated"), np.zeros(0, bool))
        return self.seen | flags | {"action": self.spec.blank_played(0)}

    def add(self, number: int, episode: Episode) -> None:
        self.number = number
        if number == 0:
            self._find_infos(episode)
        stored = {name: self._fetch(episode, name) for name in self.fields}
        steps = len(stored["reward"])
        for name, values in stored.items():
            blank = self.blanks.get(name, np.zeros(0, np.float32))
            shape = (steps + (name in self.seen), *blank.shape[1:])
            if name in self.images:
                values = _decoded(values, shape[1:])
            elif self.fields[name][0] == "infos" and len(values) == shape[0] + 1:
                values = _without_padding(values, name)
            if len(values) != shape[0] or values.size != math.prod(shape):
                raise UsageError(f"{self._where(name)}: the shape is {values.shape}, not {shape}.")
            with np.errstate(over="ignore"):  # infinity is refused later, with its place
                self.blocks[name].append(values.reshape(shape).astype(blank.dtype, copy=False))

    def _find_infos(self, episode: Episode) -> None:
        def present(keys: Sequence[str]) -> str | None:
            return next((key for key in keys if episode(("infos", key)) is not None), None)

        options, discrete = self.options, bool(self.spec.choices)
        keys = {
            "propensity": options.propensity or present(_PROPENSITIES),
            "mask": options.mask or present(["action_mask"] * discrete),
            "candidates": present(["action_features"] * (self.spec.action_kind == "discrete")),
            "time_diff": present(["time_diff"]),
        } | {METRIC + key: key for key in options.metrics}
        self.fields |= {name: ("infos", *key.split("/")) for name, key in keys.items() if key}
        if keys["candidates"]:
            width = self._fetch(episode, "candidates")[0].size // self.spec.action_size
            self.spec = attrs.evolve(self.spec, action_features=width)

    def _fetch(self, episode: Episode, name: str) -> Array:
        if (values := episode(self.fields[name])) is None:
            raise UsageError(f"{self._where(name)}: it is missing.")
        return values

    def _where(self, name: str) -> str:
        return f"{self.name}, episode {self.number}, {_spelled(self.fields[name])}"

    def dataset(self) -> Dataset:
        lengths = np.array([len(block) for block in self.blocks["reward"]])
        if not lengths.any():
            raise UsageError(f"{self.name} holds no transition.")
        spec, fields, columns = self.spec, self.fields, {}
        for name in fields:
            blocks = self.blocks.pop(name)
            if name in self.seen:
                columns[name] = np.concatenate([block[:-1] for block in blocks])
                columns[f"next_{name}"] = np.concatenate([block[1:] for block in blocks])
            else:
                columns[name] = np.concatenate(blocks)
        ends = np.cumsum(lengths)
        last = ends[lengths > 0] - 1
        columns["truncated"][last] |= ~columns["terminated"][last]  # the collection stopped there
        for name in ("mask", "next_mask") if spec.action_features else ():
            columns.setdefault(name, np.ones((ends[-1], spec.action_size), bool))

        def locate(name: str, row: int, place: int) -> str:
            episode, own = int(np.searchsorted(ends, row, "right")), name.removeprefix("next_")
            step = row - (ends[episode] - lengths[episode]) + (own != name)
            item = f"[{place}]" if columns[name].ndim > 1 else ""
            return f"episode {episode}, step {step}, {_spelled(fields.get(own, (own,)))}{item}"

        spec = attrs.evolve(spec, masked="mask" in columns)
        return Dataset(name=self.name, spec=spec, columns=columns, locate=locate)


def _spelled(path: Sequence[str | int]) -> str:
    return "/".join(map(str, path))


def _without_padding(values: Array, name: str) -> Array:
    """The first info is the reset's, unless the propensities show that the last is the spare."""
    usable = (values > 0) & (values <= 1)
    spare_last = name == "propensity" and usable[0].all() and not usable[-1].all()
    return values[:-1] if spare_last else values[1:]


def _is_image(space: Space[Any]) -> bool:
    """Minari's rule for what it stores as JPEG."""
    return (
        isinstance(space, spaces.Box)
        and space.dtype == np.uint8
        and len(space.shape) >= 2
        and space.shape[2:] in ((), (3,))
        and min(space.shape[:2]) >= 32
        and bool((space.low == 0).all() and (space.high == 255).all())
    )


def _decoded(frames: Array, shape: tuple[int, ...]) -> Array:
    if frames.dtype == np.uint8 and frames.shape[1:] in (shape, (math.prod(shape),)):
        return frames  # older releases stored plain pixels without saying so
    if importlib.util.find_spec("PIL") is None:
        raise UsageError("Minari's JPEG images need Pillow: pip install pillow")
    from PIL import Image

    pixels = np.empty((len(frames), *shape), np.uint8)
    for row, frame in enumerate(frames):
        data = frame[0] if frame.dtype == object else frame.tobytes()
        image = Image.open(io.BytesIO(data), formats=["JPEG"])
        if image.size != (shape[1], shape[0]):
            raise ValueError(f"an image is {image.size[1]}x{image.size[0]}, not {shape[:2]}")
        pixels[row] = np.asarray(image)
    return pixels
