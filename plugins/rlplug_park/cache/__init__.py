"""Decide whether a cache admits each object that it misses."""

from typing import Literal

import attrs

from rlplug import Environment, setting
from rlplug_park import options


@attrs.frozen(kw_only=True)
class Options:
    cache_size: int = setting(1024, "Capacity, in the units of sizes.", within=(1, 10**15))
    cache_unseen_recency: int = setting(
        500, "The recency shown for an object without a record.", within=(0, 10**15)
    )
    cache_trace: options.Location = options.location(
        "A file, or a folder of files, with lines of time, id and size. None: synthetic."
    )
    eval_traces: options.Location = options.eval_traces()
    train_requests: int | None = setting(
        None, "Train on random stretches of this many requests. None: whole traces.", least=2
    )
    eviction: Literal["smallest", "lru"] = setting(
        "smallest", "What leaves first: the smallest object, as in Park, or the least recent."
    )
    forget_evicted: bool = setting(True, "Eviction forgets the last request, as in Park.")
    blind_start: bool = setting(True, "The first observation shows a size of 0, as in Park.")
    refuse_full_size: bool = setting(True, "Refuse an object of exactly cache_size, as in Park.")
    reward: Literal["park", "per_admission"] = setting(
        "park",
        "park: the bytes hit until the next miss. per_admission: the bytes still to be requested "
        "of the object admitted, less those of the objects evicted. The return is the same.",
    )


card = Environment(
    summary="Decide whether a cache admits each object that it misses.",
    options=Options,
    spaces="Box[3], Discrete(2)",
    baselines={
        "admit_all": "Admits everything.",
        "admit_seen": "Admits an object that was refused before.",
        "admit_recent": "Admits one refused fewer than cache_unseen_recency requests ago.",
        "admit_if_fits": "Admits only what fits in the free space.",
    },
)
