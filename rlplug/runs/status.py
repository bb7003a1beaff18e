"""A run's progress, as a display is told of it."""

import attrs


@attrs.frozen(kw_only=True)
class Status:
    task: str = ""  # anything but training, such as reading data. Then only `done` is set
    done: float  # the share of the budget used
    steps: int = 0
    episodes: int = 0
    steps_per_second: float = 0.0
    seconds_left: float | None = None
    recent_return: float | None = None  # mean of the last 100 training episodes
    best_score: float | None = None  # of the evaluations so far
