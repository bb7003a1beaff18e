"""Pick the bitrate of each chunk of a video, while the network's bandwidth changes."""

import attrs

from rlplug import Environment, setting
from rlplug_park import options

BITRATES = (0.3, 0.75, 1.2, 1.85, 2.85, 4.3)  # Mbit/s
CHUNK_SECONDS = 4.0


@attrs.frozen(kw_only=True)
class Options:
    traces: options.Location = options.location(
        "A file, or a folder of files, with lines of seconds and Mbit/s. None: synthetic."
    )
    eval_traces: options.Location = options.eval_traces()
    video_sizes: options.Location = options.location(
        "Chunk sizes in bytes: a .npy array [6, chunks], or lines of six. None: synthetic."
    )
    history: int = setting(
        0, "Earlier chunks whose throughputs are added to the observation.", within=(0, 100)
    )


card = Environment(
    summary="Pick the bitrate of each chunk of a streamed video.",
    options=Options,
    spaces="Box[11], Discrete(6)",
    baselines={
        "lowest": "Always the lowest bitrate.",
        "buffer_based": "One step up for every 2 seconds of buffer beyond 5.",
        "rate_based": "The highest bitrate within the harmonic mean of the last 5 throughputs.",
        "robust_mpc": "The best plan for 5 chunks, at a cautious forecast of the throughput.",
    },
)
