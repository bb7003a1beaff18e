import tomllib
from typing import Any, Literal

import attrs
import numpy as np
import pytest
import tomli_w
from hypothesis import given, settings
from hypothesis import strategies as st

from rlplug import UsageError, setting, with_default
from rlplug_core.registry import ALGORITHMS
from rlplug_core.settings import as_table, build, merge, nest, parse_value


@attrs.frozen(kw_only=True)
class Sample:
    count: int = setting(1, "", least=0)
    share: float = setting(0.5, "", within=(0, 1))
    bound: float | None = setting(None, "", above=0)
    flag: bool = False
    mode: Literal["auto", "on", "off"] = "auto"
    label: str = ""
    widths: tuple[int, ...] = setting((), "", least=1)
    bonus: dict[str, float] = setting({}, "")


def through_toml(value):
    return build(type(value), tomllib.loads(tomli_w.dumps(as_table(value))))


@settings(max_examples=60)
@given(
    st.builds(
        Sample,
        count=st.integers(0, 2**63 - 1),
        share=st.floats(0, 1),
        bound=st.none() | st.floats(1e-300, 1e300),
        flag=st.booleans(),
        mode=st.sampled_from(["auto", "on", "off"]),
        label=st.text(st.characters(codec="utf-8")) | st.sampled_from(["none", "1", " true"]),
        widths=st.lists(st.integers(1, 999)).map(tuple),
        bonus=st.dictionaries(st.text("ab.1 "), st.floats(-9, 9)),
    )
)
def test_settings_survive_a_config_file(sample):
    assert through_toml(sample) == sample


@pytest.mark.parametrize("algorithm", ALGORITHMS.working(), ids=lambda plugin: plugin.name)
def test_every_algorithms_defaults_survive_a_config_file(algorithm):
    defaults = algorithm.card.settings()
    assert through_toml(defaults) == defaults


@pytest.mark.parametrize(
    ("name", "typed", "value"),
    [
        ("count", "1e3", 1000),
        ("count", "1_000", 1000),
        ("share", ".5", 0.5),
        ("share", "1", 1.0),
        ("bound", "None", None),
        ("flag", "True", True),
        ("flag", "off", False),
        ("mode", "false", "off"),
        ("mode", "ON", "on"),
        ("label", "none", "none"),
        ("label", '"12"', "12"),
        ("widths", "[64, 1e2]", (64, 100)),
        ("bonus", "{1=2}", {"1": 2.0}),
    ],
)
def test_typed_values_take_the_type_of_their_setting(name, typed, value):
    assert repr(getattr(build(Sample, {name: parse_value(typed)}), name)) == repr(value)


@pytest.mark.parametrize("text", ["8x8", "007", "5#3", "1,000", "1,", "2024-01-02", "10:30:00", ""])
def test_text_stays_text(text):
    assert parse_value(text) == text


def test_a_list_may_hold_bare_words():
    assert parse_value("[relu, tanh, 3]") == ["relu", "tanh", 3]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"shar": 1}, "Did you mean 'share'"),
        ({"share": 1.5}, "share must be from 0 to 1, not 1.5"),
        ({"share": float("nan")}, "finite number"),
        ({"share": 10**400}, "finite number"),
        ({"bound": 0}, "above 0"),
        ({"count": 1.5}, "whole number"),
        ({"count": True}, "whole number"),
        ({"count": None}, "whole number"),
        ({"flag": 2}, "true or false"),
        ({"mode": "maybe"}, "one of auto, on, off"),
        ({"widths": 64}, "a list"),
        ({"widths": [4, 0]}, "at least 1, not 0"),
    ],
)
def test_a_wrong_value_is_refused_with_what_would_be_right(values, message):
    with pytest.raises(UsageError, match=message):
        build(Sample, values)


def test_numpy_values_become_plain_ones():
    @attrs.frozen(kw_only=True)
    class Open(Sample):
        others: dict[str, Any] = setting({}, "", rest=True)

    built = build(Open, {"widths": np.array([2, 3]), "size": np.int64(4)})
    assert repr((built.widths, built.others)) == "((2, 3), {'size': 4})"


def test_a_new_default_keeps_the_range():
    @attrs.frozen(kw_only=True)
    class Keen(Sample):
        share: float = with_default(Sample, "share", 0.9)

    assert Keen().share == 0.9
    with pytest.raises(UsageError, match="from 0 to 1"):
        Keen(share=2)


def test_dotted_keys_override_one_entry_of_a_table():
    base = {"networks": {"critic": {"lr": 1, "hidden": [8]}}}
    merged = merge(base, nest({"networks.critic.lr": 2}))
    assert merged == {"networks": {"critic": {"lr": 2, "hidden": [8]}}}
    assert base["networks"]["critic"]["lr"] == 1
