"""Tell each input's type from logged values, by Horizon's rules. The kit applies the result."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from rlplug.envs.spaces import Array

_SAMPLE = 100_000
_POWER_SAMPLE = 10_000  # the search for Box-Cox's one number is the slow part, and needs fewer
_FEWEST = 20  # below this the normality test says nothing
_MOST_CATEGORIES = 100
_FAR_FROM_NORMAL = 1000  # D'Agostino and Pearson's K²


def fit_features(obs: Array) -> tuple[dict[str, Any], ...]:
    """A table for each column of `obs` [rows, n], in which NaN is a missing value."""
    return tuple(_fit(_sample(column[np.isfinite(column)], _SAMPLE)) for column in obs.T)


def check_feature(table: Mapping[str, Any], where: str) -> dict[str, Any]:
    """A table from a file, with just the keys that its type reads. `where` names it in errors."""
    from rlplug.kit.features import PARAMETERS, parse_feature  # which imports torch

    kind = str(table.get("type")).lower()
    kept = {key: table[key] for key in PARAMETERS.get(kind, ()) if table.get(key) is not None}
    parse_feature({"type": kind, **kept}, where)
    return {"type": kind, **kept}


def _sample(values: Array, size: int) -> Array:
    """Seeded, and not every k-th row, which could fall in step with the episodes."""
    if len(values) > size:
        values = np.random.default_rng(0).choice(values, size, replace=False)
    return values.astype(np.float64)


def _fit(values: Array) -> dict[str, Any]:
    if len(values) < _FEWEST:
        return {"type": "continuous", **_moments(values)}
    distinct = np.unique(values)
    if len(distinct) == 1 or np.isin(distinct, (0, 1)).all():
        return {"type": "binary"}
    if distinct[0] >= 0 and distinct[-1] <= 1:
        return {"type": "probability"}
    if distinct[0] >= 0 and len(distinct) <= _MOST_CATEGORIES and not (distinct % 1).any():
        return {"type": "enum", "possible_values": distinct.tolist()}
    with warnings.catch_warnings(action="ignore"):  # a fit that overflows loses the comparison
        return _fit_measurement(values)


def _fit_measurement(values: Array) -> dict[str, Any]:
    from scipy import special, stats

    shift = -float(values.min())
    positive = np.maximum(values + shift, 1e-4)
    few = _sample(positive, _POWER_SAMPLE)
    power = float(stats.boxcox_normmax(few, method="mle")) if np.ptp(few) else 1.0
    bent = special.boxcox(positive, power)
    before, after = stats.normaltest(values).statistic, stats.normaltest(bent).statistic
    if abs(power - 1) > 0.1 and before > 10 * after and after <= _FAR_FROM_NORMAL:
        return {"type": "boxcox", "boxcox_lambda": power, "boxcox_shift": shift, **_moments(bent)}
    if before > _FAR_FROM_NORMAL:
        edges = np.quantile(values, np.linspace(0, 1, 21)).astype(np.float32)
        return {"type": "quantile", "quantiles": np.unique(edges).tolist()}
    return {"type": "continuous", **_moments(values)}


def _moments(values: Array) -> dict[str, float]:
    mean = float(values.mean()) if len(values) else 0.0
    return {"mean": mean, "stddev": max(float(values.std(ddof=1)) if len(values) > 1 else 0.0, 1.0)}
