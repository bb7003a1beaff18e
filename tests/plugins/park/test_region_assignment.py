import gzip
import json

import numpy as np
import pytest

import rlplug
from tests.plugins.park.support import play, recording, write_json

NAME = "park:region_assignment"
PAGE = {
    "language": [0.5, 0.5],
    "region_created": 2,
    "sites": [0] * 100,
    "region_costs": [*range(8)],
}


def test_parks_recording_is_reproduced(tmp_path):
    recorded, seed, options = recording("region_assignment_0")
    records = [{name: recorded[name][row].tolist() for name in PAGE} for row in range(200)]
    (path := tmp_path / "pages.json.gz").write_bytes(gzip.compress(json.dumps(records).encode()))
    env = rlplug.make_env(NAME, traces=path, **options)
    obs, rewards, terminated, *_ = play(env, recorded["actions"], seed)
    flat = [np.hstack([seen["language"], seen["region_created"], seen["sites"]]) for seen in obs]
    np.testing.assert_array_equal(flat, recorded["obs"].astype(np.float32))
    np.testing.assert_allclose(rewards, recorded["rewards"], rtol=1e-12)
    assert terminated == recorded["dones"].tolist()


def test_pages_come_in_the_order_of_the_seed_or_of_the_file(tmp_path):
    path = write_json(tmp_path / "a.json", [PAGE | {"region_created": n} for n in range(8)])
    for shuffle, order in ((True, np.random.RandomState(3).permutation(8)), (False, range(8))):
        env = rlplug.make_env(NAME, traces=path, ra_shuffle=shuffle)
        obs, rewards, *_ = play(env, range(8), 3)
        assert [seen["region_created"] for seen in obs[:-1]] == list(order)
        assert rewards == [2 * region - 28 for region in range(8)]
    scores = rlplug.evaluate(env=NAME, policy="creating_region", options={"traces": path})
    assert scores.mean == sum(rewards)


@pytest.mark.parametrize(
    "fault",
    [
        {"language": [1]},
        {"language": None},
        {"region_created": 8},
        {"region_created": 1.5},
        {"sites": [0, 1]},
        {"region_costs": ["x"] * 8},
        {"region_costs": [float("nan")] * 8},
    ],
)
def test_a_bad_record_is_refused_by_number_and_field(tmp_path, fault):
    path = write_json(tmp_path / "a.json", [PAGE, PAGE | fault])
    with pytest.raises(rlplug.UsageError, match=rf"a\.json, record 2: {next(iter(fault))} must"):
        rlplug.make_env(NAME, traces=path)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "line 1: this is not JSON"),
        ("[\n{,}]", "line 2: this is not JSON"),
        ("[]", "at least one record"),
        (json.dumps([PAGE | {"region_costs": [0] * 8}]), "all region_costs are zero"),
        (json.dumps([PAGE]), "has 2 languages, but synthetic-0 has 12"),
    ],
    ids=range(5),
)
def test_a_file_that_cannot_be_played_is_refused(tmp_path, text, message):
    (tmp_path / "a.json").write_text(text)
    with pytest.raises(rlplug.UsageError, match=message):
        rlplug.make_env(NAME, eval_traces=tmp_path / "a.json")
