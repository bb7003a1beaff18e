"""Logged transitions. Readers of data formats build on these names."""

from rlplug.data.dataset import METRIC, Dataset, Source
from rlplug.data.features import check_feature, fit_features
from rlplug.data.rows import Rows, timeline
from rlplug.data.shaping import infer_actions, shaped
from rlplug.data.text import text_blocks

__all__ = [
    "METRIC",
    "Dataset",
    "Rows",
    "Source",
    "check_feature",
    "fit_features",
    "infer_actions",
    "shaped",
    "text_blocks",
    "timeline",
]
