import bz2
import gzip
import json
import os
import re
from pathlib import Path

import numpy as np
import pytest
from gymnasium import spaces

from rlplug import UsageError
from rlplug.data import Source, text
from rlplug.data.reading import read
from rlplug.envs import Spec
from tests.support.toys import box

SHARED = Path(os.environ.get("RLPLUG_REFERENCE_DATA", Path(__file__).parents[3] / "shared"))
SAMPLES = SHARED / "horizon" / "datasets"

# An episode of one step that terminates, and one of three that meets the step limit.
STEPS = [("a", 0, 1, True), ("b", 10, 0, False), ("b", 11, 1, False), ("b", 12, 0, True)]
EXPECTED = {
    "obs": [[0, 0], [10, -10], [11, -11], [12, -12]],
    "next_obs": [[1, -1], [11, -11], [12, -12], [13, -13]],
    "action": [1, 0, 1, 0],
    "reward": [0, 10, 11, 12],
    "terminated": [True, False, False, False],
    "truncated": [False, False, False, True],
    "time_diff": [1] * 4,
}


def row(episode, x, **fields):
    state = {"1": -x, "0": x}
    return {"mdp_id": episode, "sequence_number": x, "state_features": state, "reward": x} | fields


def before(name=str, possible=("0", "1")):
    rows = [row(e, x, action=name(a), possible_actions=possible) for e, x, a, _ in STEPS]
    closing = {"action": None, "reward": 0, "possible_actions": [], "ds": "2018-06-25"}
    return [row("a", 1, **closing), row("b", 13, **closing), *rows[::-1]]


def after(going=None, ending=None, name=int):
    going = {"next_action": 0, "possible_next_actions": [1, 1]} if going is None else going
    ending = {"next_action": 0, "possible_next_actions": [0, 0]} if ending is None else ending
    rows = [
        row(e, x, action=name(a), next_state_features={"0": x + 1, "1": -x - 1})
        | (ending if last else going)
        for e, x, a, last in STEPS
    ]
    return [rows[0], *rows[:0:-1]]


def multi_step(rows):
    listed = ("reward", "next_state_features", "next_action", "possible_next_actions")
    return [one | {name: [one[name], rows[0][name]] for name in listed} for one in rows]


def batch(possible=lambda last: [int(not last)] * 2):
    return [
        {"state": [x, -x], "action": [1 - a, a], "reward": x, "next_state": [x + 1, -x - 1]}
        | {"terminal": last, "possible_next_actions": possible(last), "time_diff": 1}
        for _, x, a, last in STEPS
    ]


def one_hot(action):
    return {str(2 + action): 1.0}


@pytest.fixture
def load(workdir):
    def load(rows, spec=None, max_steps=3, pack=bytes, **options):
        lines = json.dumps(rows) if "state" in rows[0] else "\n".join(map(json.dumps, rows))
        (workdir / "log.json").write_bytes(pack(lines.encode()))
        return read(Source(path=workdir / "log.json", spec=spec, max_steps=max_steps), options)

    return load


def listed(dataset):
    return {name: column.tolist() for name, column in dataset.columns.items()}


SAME = {
    "before the timeline": before(),
    "whole numbers as names": before(int, [0, 1]),
    "a mask before the timeline": before(int, [1, 1]),
    "one-hot maps": before(one_hot, [{"2": 1, "3": 0}, {"3": 1}]),
    "an empty mask": after(),
    "an empty list": after(
        {"possible_next_actions": ["0", "1"]}, {"possible_next_actions": []}, str
    ),
    "no next action": after({"next_action": 0}, {}),
    "a null next action": after({"next_action": 0}, {"next_action": None}),
    "an empty next action": after({"next_action": "0"}, {"next_action": ""}, str),
    "the index past the last": after({"next_action": 0}, {"next_action": 2}),
    "an empty map": after(
        {"next_action": one_hot(0), "possible_next_actions": [one_hot(0), one_hot(1)]},
        {"next_action": {}, "possible_actions": []},
        one_hot,
    ),
    "multi-step": multi_step(after()),
    "a batch file": batch(),
    "a parametric batch file": batch(lambda last: [] if last else [[1, 0], [0, 1]]),
}


@pytest.mark.parametrize("spec", [None, Spec(box(2), spaces.Discrete(2))])
@pytest.mark.parametrize("form", SAME)
def test_every_form_gives_the_same_transitions_and_none_across_episodes(
    load, monkeypatch, form, spec
):
    monkeypatch.setattr(text, "BLOCK", 200)
    dataset = load(SAME[form], spec)
    assert listed(dataset) == EXPECTED
    assert str(dataset.spec) == "observations Box[2] and actions Discrete(2)"


@pytest.mark.parametrize(
    "pack",
    [gzip.compress, bz2.compress, lambda data: b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n\n")],
)
def test_compressed_and_windows_files_give_the_same(load, pack):
    assert listed(load(before(), pack=pack)) == EXPECTED


def test_names_take_their_order_from_an_option_or_follow_the_state(load):
    named = before(["left", "right"].__getitem__, ["right", "left"])
    assert listed(load(named, actions=["left", "right"])) == EXPECTED
    with pytest.raises(UsageError, match=re.escape("actions=[left,right]")):
        load(named)
    with pytest.raises(UsageError, match=re.escape("actions=[10,90]")):
        load(before(["10", "90"].__getitem__, None))
    numbered_on = before(lambda action: str(2 + action), ["2", "3"])
    assert listed(load(numbered_on, Spec(box(2), spaces.Discrete(2)))) == EXPECTED


@pytest.mark.parametrize(
    ("options", "rewards", "terminated"),
    [
        ({"step_limit": 0}, [12, 11, 10, 0], 2),
        ({"step_limit": 0, "last_row": "drop"}, [11, 10], 0),
        ({}, [12, 11, 10, 0], 1),
    ],
)
def test_a_last_row_without_a_next_state(load, options, rewards, terminated):
    columns = listed(load(before()[2:], **options))
    assert sorted(columns["reward"], reverse=True) == rewards
    assert sum(columns["terminated"]) == terminated


def test_masks_propensities_metrics_gaps_and_missing_features(load):
    rows = before()
    rows[2] |= {"possible_actions": ["0"], "action_probability": 0.5, "metrics": {"cost": 7}}
    rows[1] |= {"sequence_number": 20, "state_features": {"1": 5}}
    columns = load(rows).columns
    assert columns["mask"][:, 1].tolist() == [True, True, True, False]
    assert columns["next_mask"][:, 1].tolist() == [True, True, False, True]
    assert (columns["metrics/cost"].tolist(), columns["time_diff"][-1]) == ([0, 0, 0, 7], 8)
    np.testing.assert_equal(columns["propensity"], [np.nan] * 3 + [0.5])
    np.testing.assert_equal(columns["next_obs"][-1], [np.nan, 5])


def test_parametric_actions_become_candidates(load):
    offers = [{"5": 0.5}, {"5": 2, "6": 3}]
    rows = before(offers.__getitem__, offers)
    rows[2]["possible_actions"] = offers[:1]
    dataset = load(rows)
    columns = listed(dataset)
    assert (dataset.spec.action_features, columns["action"]) == (2, EXPECTED["action"])
    assert (columns["candidates"][0], columns["next_mask"][2]) == (
        [[0.5, 0], [2, 3]],
        [True, False],
    )
    assert columns["terminated"] == EXPECTED["terminated"]


@pytest.mark.parametrize(
    ("spec", "options", "bounds", "actions"),
    [
        (None, {}, (-1, 3), [3, -1]),
        (Spec(box(2), box(1, low=-2, high=2)), {}, (-2, 2), [2, -1]),
        (None, {"action_rescale_map": {"2": [-4, 4]}}, (-4, 4), [3, -1]),
        (Spec(box(2), box(1)), {"action_rescale_map": {"2": [-4, 4]}}, (-1, 1), [0.75, -0.25]),
    ],
)
def test_continuous_actions_with_no_marked_ending(load, spec, options, bounds, actions):
    going = {"next_action": {"2": 0.5}, "propensity": 0}
    dataset = load(after(going, going, lambda a: {"2": 4 * a - 1}), spec, **options)
    assert (*dataset.spec.actions.low, *dataset.spec.actions.high) == bounds
    assert dataset.columns["action"][:2, 0].tolist() == actions
    assert dataset.columns["truncated"].tolist() == [True, False, False, True]


def test_features_come_from_a_normalisation_file_or_are_fitted(load, workdir):
    assert load(before()).features[0] == {
        "type": "continuous",
        "mean": 8.25,
        "stddev": pytest.approx(np.std([0, 10, 11, 12], ddof=1)),
    }
    entries = {
        "1": json.dumps({"feature_type": "BINARY", "mean": None}),
        "0": json.dumps({"feature_type": "QUANTILE", "quantiles": [0, 9], "stddev": 1}),
    }
    (workdir / "norm.json").write_text(json.dumps(entries))
    features = load(before(), normalization="norm.json").features
    assert features == ({"type": "quantile", "quantiles": [0, 9]}, {"type": "binary"})
    for content, message in [
        ({"0": entries["0"]}, "lacks the feature 1"),
        ({"0": '{"feature_type": "ENUM"}'}, "feature 0: the type enum needs possible_values"),
        ([1], "is no normalisation file"),
    ]:
        (workdir / "norm.json").write_text(json.dumps(content))
        with pytest.raises(UsageError, match=message):
            load(before(), normalization="norm.json")


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"reward": "much"}, "line 3, field reward: Expected"),
        ({"reward": np.nan}, "line 3, field reward: nan is not a finite number"),
        ({"state_features": {"0": 1, "1": 1e99}}, "line 3, field state_features.1: inf is not"),
        ({"state_features": {"x": 1}}, "line 3, field "),
        ({"state_features": {str(2**70): 1}}, "line 3: an id or sequence number is over 64 bits"),
        ({"action_probability": 0}, "line 3, field action_probability: 0.0 is no probability"),
        ({"propensity": 2}, "line 3, field propensity: 2.0 is no probability"),
        ({"sequence_number": 12}, "line 3, field sequence_number: its episode has this step"),
        ({"action": 7}, "line 3, field action: 7 is not among the actions Discrete(2)"),
        ({"action": None}, "line 3, field action: a transition needs one"),
        ({"possible_actions": [1, 0]}, "line 3, field action: 1 is an action that its row's mask"),
        (
            {"possible_actions": [1, 1, 1]},
            "line 3, field possible_actions: 3 entries for 2 actions",
        ),
        ({"action": {"1": 1}}, "uses the id 1 for both a state and an action"),
        ({"state_features": {"9": 1}}, "state_features.9: obs has 3 values, but Box[2] needs 2"),
    ],
)
def test_a_fault_is_refused_with_file_line_and_field(load, fields, message):
    rows = after()
    rows[2] |= fields
    with pytest.raises(UsageError, match=rf"log\.json.*{re.escape(message)}"):
        load(rows, Spec(box(2), spaces.Discrete(2), masked=True))


def test_a_line_cut_short_is_refused(load):
    with pytest.raises(UsageError, match="line 4 is not valid JSON"):
        load(after(), pack=lambda data: data[:-9])


@pytest.mark.skipif(not SAMPLES.is_dir(), reason="needs Horizon's sample logs")
@pytest.mark.parametrize(
    ("name", "options", "counts"),
    [
        ("pre_timeline.json.gz", {}, (15_949, 101, 0)),
        ("pre_timeline.json.gz", {"last_row": "drop"}, (15_942, 94, 7)),
        ("pre_timeline.json.gz", {"step_limit": 200}, (15_949, 48, 53)),
        (
            "training.json.bz2",
            {"normalization": str(SAMPLES / "cartpole_norm.json")},
            (3470, 29, 0),
        ),
    ],
)
def test_horizons_own_samples(name, options, counts):
    dataset = read(Source(path=SAMPLES / f"cartpole_{name}"), options)
    flags = (dataset.columns[flag].sum() for flag in ("terminated", "truncated"))
    assert (len(dataset), *flags) == counts
    types = [table["type"] for table in dataset.features]
    assert types == ["quantile", "quantile", "continuous", "continuous"]
