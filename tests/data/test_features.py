import tomllib

import numpy as np
import pytest
import tomli_w
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from rlplug.data import fit_features
from rlplug.kit.features import Features
from tests.support.toys import quick

ROWS = 10_000
DRAWS = [
    ("binary", lambda rng: rng.integers(2, size=ROWS)),
    ("binary", lambda rng: np.full(ROWS, 7.5)),
    ("probability", lambda rng: rng.random(ROWS)),
    ("enum", lambda rng: rng.integers(100, size=ROWS)),
    ("continuous", lambda rng: rng.normal(5, 3, ROWS)),
    ("boxcox", lambda rng: rng.lognormal(size=ROWS)),
    ("quantile", lambda rng: rng.normal(size=ROWS) + rng.choice([-50, 50], ROWS)),
]


@pytest.mark.parametrize(("kind", "draw"), DRAWS)
def test_the_type_follows_the_values_that_are_present(kind, draw):
    obs = draw(np.random.default_rng(0)).astype(np.float32)[:, None]
    obs[::7] = np.nan
    (table,) = fit_features(obs)
    assert table["type"] == kind
    if kind in ("continuous", "boxcox"):
        scaled = Features([table])(torch.tensor(obs[~np.isnan(obs)][:, None]))
        assert (scaled.mean(), scaled.std()) == pytest.approx((0, 1), abs=0.05)


def test_a_long_log_is_sampled_the_same_way_each_time():
    obs = np.random.default_rng(0).normal(5, 3, (150_000, 1)).astype(np.float32)
    assert fit_features(obs) == fit_features(obs)


@quick
@given(arrays(np.float32, st.tuples(st.integers(0, 40), st.just(2)), elements=st.floats(width=32)))
def test_any_values_give_tables_that_can_be_saved_and_applied(obs):
    tables = list(fit_features(obs))
    assert tomllib.loads(tomli_w.dumps({"features": tables})) == {"features": tables}
    assert Features(tables)(torch.tensor(obs)).isfinite().all()
