"""Nested state in one safetensors file: arrays as tensors, the rest as JSON. Nothing is pickled."""

import json
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.torch
import torch

from rlplug.files import replacing
from rlplug.runs.config import FORMAT, require_known_format
from rlplug_core.errors import RunError, UsageError, describe

_TENSOR, _ARRAY, _PAIRS = "$tensor", "$array", "$pairs"


def save(path: Path, state: Mapping[str, Any]) -> None:
    tensors: dict[str, torch.Tensor] = {}
    outline = json.dumps(_take_apart(state, "", tensors))
    header = {"format": FORMAT, "checksum": _checksum(outline, tensors), "state": outline}
    with replacing(path) as draft:
        try:
            # One entry, as safetensors writes several in a random order.
            safetensors.torch.save_file(tensors, draft, {"rlplug": json.dumps(header)})
        except safetensors.SafetensorError as error:
            raise OSError(str(error)) from error


def load(path: Path) -> dict[str, Any]:
    try:
        with safetensors.safe_open(path, "pt") as file:
            header = json.loads((file.metadata() or {}).get("rlplug", "null"))
            if header is None:
                raise UsageError("It was not written by rlplug.")
            require_known_format(header["format"])
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
        if header["checksum"] != _checksum(header["state"], tensors):
            raise UsageError("It is damaged: its checksum is wrong.")
        return dict(_put_together(json.loads(header["state"]), tensors))
    except UsageError as error:
        raise UsageError(f"Cannot read {path}. {error}") from None
    except FileNotFoundError:
        raise UsageError(f"{path} is missing.") from None
    except (OSError, safetensors.SafetensorError, ValueError, LookupError, TypeError) as error:
        raise UsageError(
            f"Cannot read {path}. It is cut short or damaged ({describe(error)})."
        ) from None


def _take_apart(value: Any, name: str, tensors: dict[str, torch.Tensor]) -> Any:
    def part(key: object, item: Any) -> Any:
        return _take_apart(item, f"{name}/{key}" if name else str(key), tensors)

    match value:
        case torch.Tensor() | np.ndarray():
            while name in tensors:
                name += "'"
            # Copies, because safetensors refuses tensors that share memory.
            if isinstance(value, np.ndarray):
                if value.dtype.kind not in "biuf":
                    raise RunError(f"Cannot save {name}: an array of {value.dtype} is not numbers.")
                tensors[name] = torch.from_numpy(value.copy("C"))
                return {_ARRAY: name}
            tensors[name] = value.detach().cpu().clone(memory_format=torch.contiguous_format)
            return {_TENSOR: name}
        case Mapping() if all(isinstance(key, str) and key[:1] != "$" for key in value):
            return {key: part(key, item) for key, item in value.items()}
        case Mapping():  # JSON would turn its keys into text, or they could pass for our markers
            return {_PAIRS: [[part(key, key), part(key, item)] for key, item in value.items()]}
        case list() | tuple():
            return [part(position, item) for position, item in enumerate(value)]
        case np.generic():
            return value.item()
        case None | int() | float() | str():
            return value
    raise RunError(
        f"Cannot save {name}: a {type(value).__name__} is no tensor, array or plain value."
    )


def _put_together(value: Any, tensors: Mapping[str, torch.Tensor]) -> Any:
    if isinstance(value, list):
        return [_put_together(item, tensors) for item in value]
    if not isinstance(value, dict):
        return value
    if _TENSOR in value:
        return tensors[value[_TENSOR]]
    if _ARRAY in value:
        return tensors[value[_ARRAY]].numpy()
    pairs = value.get(_PAIRS, value.items())
    return {_as_key(key): _put_together(item, tensors) for key, item in pairs}


def _as_key(key: Any) -> Any:
    return tuple(map(_as_key, key)) if isinstance(key, list) else key


def _checksum(outline: str, tensors: Mapping[str, torch.Tensor]) -> int:
    checksum = zlib.crc32(outline.encode())
    for name in sorted(tensors):
        if tensors[name].numel():
            checksum = zlib.crc32(
                tensors[name].reshape(-1).view(torch.uint8).numpy().data, checksum
            )
    return checksum
