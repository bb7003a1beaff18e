from pathlib import Path

import pytest

from rlplug import UsageError
from rlplug_fctp.reports import BestKnown


def known(folder, rows):
    (folder / "known.csv").write_text("instance,best_known\n" + rows)
    return BestKnown(folder / "known.csv")


@pytest.mark.parametrize(
    ("rows", "value"),
    [
        ("a,52903,,", 52903),
        ("a,52.9030", 52.903),
        ("a,0.903", 0.903),
        ("a,1052.903", 1052.903),
        ("a,52.903\nb,7.25", 52.903),
        ("a,1\nx/a.fctp,2\ny/a.fctp,3", 2),
    ],
)
def test_a_clear_value_is_read(tmp_path, rows, value):
    assert known(tmp_path, rows).of(Path("x/A.fctp")) == value


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("b,900\na,52.903", "Line 3 has '52.903'.* Write 52903 or 52.9030"),
        ("a,52,903", "Line 2 has more cells than the header"),
        ('a,"52,903"', "Line 2 has '52,903', not a cost"),
        ("a,1.195.263", "not a cost"),
    ],
)
def test_a_thousands_separator_is_never_misread(tmp_path, rows, cause):
    with pytest.raises(UsageError, match=cause):
        known(tmp_path, rows)
