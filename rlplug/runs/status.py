"""A run's progress, as a display is told of it."""

import attrs


@attrs.frozen(kw_only=True)
class Status:
    steps: int
    episodes: int
    done: float  # the share of the budget used
    steps_per_second: float
    seconds_left: float | None
    recent_return: float | None  # mean of the last 100 training episodes
    best_score: float | None  # of the evaluations so far
