"""A trained policy: raw observations in, the environment's own actions out."""

import copy
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rlplug.envs.simulator import Array
from rlplug.envs.spec import Spec
from rlplug.kit.run import Run, as_tensors
from rlplug.runs import storage
from rlplug.runs.assembly import assemble
from rlplug.runs.config import Config
from rlplug.runs.folder import RunFolder
from rlplug.runs.plan import Plan, require_objects, resolve
from rlplug.runs.process import seeded
from rlplug_core.errors import UsageError, describe
from rlplug_core.hooks import Trainer


class Policy:
    """Acts greedily. `module` is all of it as one torch module, from raw columns to actions."""

    def __init__(self, run: Run, trainer: Trainer, plan: Plan) -> None:
        """A copy on the CPU: it neither follows nor disturbs the training."""
        self.spec, self.plan = run.spec, plan
        self.module = copy.deepcopy(_Whole(run, trainer.policy)).cpu().eval().requires_grad_(False)

    def __call__(self, obs: Any, *, mask: Any = None, candidates: Any = None) -> Any:
        """The action for one observation, or an array of them for a batch along a first axis."""
        spec = self.spec
        try:
            arrays = [np.asarray(leaf.pick(obs)) for leaf in spec.leaves]
        except (LookupError, TypeError, ValueError) as error:
            raise UsageError(f"This policy has {spec}: {describe(error)}") from error
        batched = arrays[0].ndim > len(spec.leaves[0].shape)
        rows = len(arrays[0]) if batched else 1
        seen = spec.blank_seen(rows)
        for leaf, array in zip(spec.leaves, arrays, strict=True):
            if array.shape != (rows,) * batched + leaf.shape:
                raise UsageError(f"{leaf.column} must have shape {leaf.shape}, not {array.shape}.")
            if array.dtype.kind not in "biuf" or not self._usable(array).all():
                raise UsageError(f"{leaf.column} must hold finite numbers, with no NaN.")
            seen[leaf.column][...] = array
            if leaf.dtype.kind != "f" and (seen[leaf.column] != array).any():
                raise UsageError(f"{leaf.column} must hold the {leaf.dtype} of {leaf.space}.")
        if mask is not None or candidates is not None or spec.action_features:
            self._write_choices(seen, mask, candidates, batched=batched)
        actions = self.play(seen)
        if batched:
            return actions
        return int(actions[0]) if spec.action_kind == "discrete" else actions[0, ...]

    def play(self, seen: Mapping[str, Array]) -> Array:
        """Actions for arrays laid out as `spec.blank_seen` gives them."""
        with torch.inference_mode():
            actions: Tensor = self.module(as_tensors(seen))
        return actions.numpy()

    def state_dict(self) -> dict[str, Any]:
        return dict(self.module.state_dict())

    def save(self, path: Path, steps: int) -> None:
        described = {"config": self.plan.config.to_table(), "spec": self.spec.to_data()}
        storage.save(path, {**described, "steps": steps, "weights": self.state_dict()})

    def _usable(self, array: Array) -> Array:
        """Typed features take NaN for a missing value."""
        typed = isinstance(self.plan.settings.features, tuple)
        return np.asarray(~np.isinf(array) if typed else np.isfinite(array))

    def _write_choices(
        self, seen: dict[str, Array], mask: Any, candidates: Any, *, batched: bool
    ) -> None:
        spec, rows = self.spec, len(seen[self.spec.leaves[0].column])
        if not spec.choices:
            raise UsageError("This policy's actions are continuous, so it takes no mask.")
        if (candidates is None) == bool(spec.action_features):
            raise UsageError(
                f"This policy {'needs' if candidates is None else 'takes no'} candidates=."
            )
        seen["mask"] = np.ones((rows, spec.action_size), bool)
        if batched and any(part is not None and len(part) != rows for part in (mask, candidates)):
            raise UsageError(f"mask and candidates need a row for each of {rows} observations.")
        for row in range(rows):
            own = [
                part[row] if batched and part is not None else part for part in (mask, candidates)
            ]
            try:
                spec.write_choices(seen, row, *own)
            except ValueError as error:
                raise UsageError(f"This policy has {spec}, but {error}.") from None
        if spec.without_choice(seen["mask"]).any():
            raise UsageError("The mask leaves no legal action.")


class _Whole(nn.Module):
    def __init__(self, run: Run, greedy: nn.Module) -> None:
        super().__init__()
        self.inputs, self.greedy, self.actions = run.inputs, greedy, run.actions

    def forward(self, columns: Mapping[str, Tensor]) -> Tensor:
        actions: Tensor = self.actions(self.greedy(self.inputs(columns)))
        return actions


def load(
    run: str | os.PathLike[str], checkpoint: str = "best", *, addons: Sequence[Any] = ()
) -> Policy:
    """The policy of a run folder, or of one of its `.safetensors` files.

    It needs no environment. `addons` are those that were Python objects and changed a network.
    """
    folder = RunFolder(run)
    path = folder.path
    if not os.path.isfile(path):
        folder.read_config()
        path = folder.policy(checkpoint)
    saved = storage.load(path)
    if "weights" not in saved:
        raise UsageError(f"{path} is not a policy file.")
    config = Config.from_table(saved["config"])
    objects = [addon for addon in addons if not isinstance(addon, str)]
    require_objects(config, objects, for_policy=True)
    plan = resolve(config, addon_objects=objects)
    with seeded(0):  # building networks draws numbers that the caller should not miss
        policy = Policy(*assemble(plan, plan.plugins(), Spec.from_data(saved["spec"])), plan)
    try:
        policy.module.load_state_dict(saved["weights"])
    except RuntimeError as error:
        raise UsageError(
            f"{path} does not fit the installed plugins: {describe(error):.300}"
        ) from None
    return policy
