"""Share a cluster's executors among jobs, each a graph of stages that are made of tasks."""

from typing import Literal

import attrs

from rlplug import Environment, UsageError, setting
from rlplug_park import options

# The columns of an observation's rows. The first six are Park's.
EXECUTORS, HOME, OFFERED, TASKS, DURATION, ELIGIBLE, JOB, WORK, NEED, READY, RIVALS = range(11)
COLUMNS = RIVALS + 1


@attrs.frozen(kw_only=True)
class Options:
    exec_cap: int = setting(50, "How many executors there are.", within=(1, 10_000))
    num_init_dags: int = setting(20, "Jobs present at the start.", within=(0, 100_000))
    num_stream_dags: int = setting(100, "Jobs that arrive later.", within=(0, 100_000))
    stream_interval: float = setting(25_000.0, "Mean ms between arrivals.", within=(0, 1e9))
    moving_delay: int = setting(2000, "The ms that moving an executor takes.", within=(0, 10**9))
    warmup_delay: int = setting(
        1000, "The ms added to a first task that has no fresh durations.", within=(0, 10**9)
    )
    max_limit: int = setting(10, "Most executors that one action assigns.", within=(1, 10_000))
    traces: options.Location = options.location(
        "A .json or .npz file of job templates, or a folder of them. None: synthetic."
    )
    eval_traces: options.Location = options.eval_traces()
    rows: Literal["stages", "jobs"] = setting(
        "stages",
        "stages: every stage of every job in the system, as in Park. jobs: only each job's first "
        "eligible stage, for up to job_rows jobs.",
    )
    job_rows: int = setting(16, "The rows of an observation under rows=jobs.", within=(4, 10_000))
    reward: Literal["park", "progress"] = setting(
        "park",
        "park: minus the time that jobs spent in the system. progress: how much more work "
        "than usual was started; the last step settles up, so an episode's return is the same.",
    )

    def __attrs_post_init__(self) -> None:
        if not self.num_init_dags + self.num_stream_dags:
            raise UsageError("num_init_dags and num_stream_dags are both 0, so there is no job.")


card = Environment(
    summary="Share a cluster's executors among jobs that are graphs of stages.",
    options=Options,
    spaces="Dict(edges, stages), masked Discrete",
    baselines={
        "fifo": "The oldest job.",
        "least_work": "The job with the least work left.",
        "fair_share": "Keeps executors in their job; otherwise tops up the job that has fewest.",
    },
)
