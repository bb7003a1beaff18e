"""Send each arriving job to one of several first-in, first-out servers of unequal speed."""

from typing import Literal

import attrs

from rlplug import Environment, UsageError, setting

# Written out, because a computed range differs in the last bit and so in some service times.
_RATES = (0.15, 0.25, 0.35, 0.45, 0.55, 0.65, 0.75, 0.85, 0.95, 1.05)


@attrs.frozen(kw_only=True)
class Options:
    num_servers: int = setting(10, "How many servers there are.", within=(1, 10_000))
    service_rates: tuple[float, ...] = setting(
        _RATES, "Work that each server does in a unit of time.", within=(1e-6, 1e9)
    )
    num_stream_jobs: int = setting(1000, "Jobs in an episode.", within=(1, 10_000_000))
    job_interval: float = setting(55.0, "Mean time between arrivals.", within=(0, 1e9))
    job_size_pareto_shape: float = setting(1.5, "Tail index of job sizes.", least=0.1)
    job_size_pareto_scale: float = setting(100.0, "The smallest job size.", within=(1, 1e9))
    load_balance_obs_high: float = setting(500_000.0, "Bound on observations.", within=(1, 1e30))
    reward: Literal["park", "per_job"] = setting(
        "park",
        "park: minus the time that all jobs spent in the system since the last arrival. per_job: "
        "minus the time that this job will spend there. An episode's return is the same.",
    )

    def __attrs_post_init__(self) -> None:
        if len(self.service_rates) != self.num_servers:
            raise UsageError(
                f"num_servers is {self.num_servers}, but service_rates has "
                f"{len(self.service_rates)} entries. Set both."
            )
        if int(self.job_size_pareto_scale) < max(self.service_rates):
            raise UsageError(
                "job_size_pareto_scale must be at least the largest of service_rates, "
                "or a job could take no time."
            )


card = Environment(
    summary="Send heavy-tailed jobs to servers of unequal speed.",
    options=Options,
    spaces="Box[11], Discrete(10)",
    baselines={
        "least_load": "The server with the least observed load.",
        "least_load_fast_ties": "The same, and the last server on a tie.",
        "lect": "The least expected completion time: load plus size, over speed.",
        "load_plus_service": "The least load plus this job's service time.",
        "size_aware": "Weighs load against speed, and avoids queueing at fast servers.",
    },
)
