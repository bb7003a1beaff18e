"""Logged transitions. Readers of data formats build on these names."""

from rlplug.data.dataset import METRIC, Dataset, Source
from rlplug.data.features import fit_features

__all__ = ["METRIC", "Dataset", "Source", "fit_features"]
