"""Logged transitions. Readers of data formats build on these names."""

from rlplug.data.dataset import METRIC, Dataset, Source

__all__ = ["METRIC", "Dataset", "Source"]
