"""Park's recordings, and ways to play episodes."""

import json
import os
from pathlib import Path

import numpy as np
import pytest

REFERENCE = Path(os.environ.get("RLPLUG_REFERENCE_DATA", Path(__file__).parents[4] / "shared"))


def reference_path(name):
    if not (path := REFERENCE / "park" / name).exists():
        pytest.skip("Park's recordings are not in $RLPLUG_REFERENCE_DATA")
    return path


def reference(name):
    return dict(np.load(reference_path(name)))


def recording(name):
    """A recording, its seed, and the options that it was made with."""
    recorded = reference(f"{name}.npz")
    options = json.loads(recorded["params"].item())
    del options["policy"]
    return recorded, options.pop("seed"), options


def play(env, actions, seed=0, **reset_options):
    """Observations, then each step's reward, both end flags and info."""
    first, _ = env.reset(seed=seed, options=reset_options)
    obs, *rest = zip(*map(env.step, actions), strict=True)
    return [first, *obs], *map(list, rest)


def assert_matches(recorded, obs, rewards, dones):
    np.testing.assert_array_equal(obs, recorded["obs"].astype(np.float32))
    np.testing.assert_array_equal(rewards, recorded["rewards"])
    np.testing.assert_array_equal(dones, recorded["dones"])


def write_rows(path, rows):
    path.write_text("".join(" ".join(map(repr, row)) + "\n" for row in np.asarray(rows).tolist()))
    return path


def write_json(path, records):
    path.write_text(json.dumps(records))
    return path
