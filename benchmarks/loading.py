"""Time each reader on a generated log, in a fresh process, and report its peak memory.

python benchmarks/loading.py [FORMAT:ROWS ...]
"""

import json
import multiprocessing
import resource
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

CASES = ["csv:1e6", "csv:1e7", "parquet:1e6", "parquet:1e7", "json:1e6", "minari:1e6"]
FEATURES, EPISODE, BLOCK = 4, 200, 100_000


def blocks(rows: int) -> Iterator[dict[str, Any]]:
    """Transitions of CartPole's size, a block of whole episodes at a time."""
    rng = np.random.default_rng(0)
    for first in range(0, rows, BLOCK):
        episode, step = np.divmod(np.arange(first, first + BLOCK), EPISODE)
        seen = rng.standard_normal((FEATURES, BLOCK // EPISODE, EPISODE + 1), np.float32)
        yield {
            "episode": episode,
            "step": step,
            **{f"obs_{i}": values[:, :-1].ravel() for i, values in enumerate(seen)},
            **{f"next_obs_{i}": values[:, 1:].ravel() for i, values in enumerate(seen)},
            "action": rng.integers(2, size=BLOCK),
            "reward": rng.random(BLOCK, np.float32),
            "propensity": np.full(BLOCK, 0.5),
            "terminated": step == EPISODE - 1,
        }


def write_table(path: Path, rows: int) -> None:
    import pyarrow as pa
    from pyarrow import csv, parquet

    writer = csv.CSVWriter if path.suffix == ".csv" else parquet.ParquetWriter
    with writer(path, pa.table(next(blocks(rows))).schema) as file:
        for block in blocks(rows):
            file.write_table(pa.table(block))


def write_horizon(path: Path, rows: int) -> None:
    """After the timeline step, and shuffled within each block."""
    with path.open("w") as file:
        for block in blocks(rows):
            values = {name: column.tolist() for name, column in block.items()}
            for row in np.random.default_rng(0).permutation(BLOCK).tolist():
                record = {name: values[name][row] for name in ("action", "reward", "propensity")}
                for prefix in ("", "next_"):
                    state = {i: values[f"{prefix}obs_{i}"][row] for i in range(FEATURES)}
                    record[f"{prefix}state_features"] = state
                record |= {
                    "mdp_id": str(values["episode"][row]),
                    "sequence_number": values["step"][row],
                    "possible_actions": [1, 1],
                    "possible_next_actions": [0, 0] if values["terminated"][row] else [1, 1],
                    "next_action": 0,
                    "time_diff": 1,
                    "metrics": {"reward": record["reward"]},
                }
                print(json.dumps(record), file=file)


def write_minari(path: Path, rows: int) -> None:
    from gymnasium import spaces
    from minari.data_collector import EpisodeBuffer
    from minari.dataset.minari_storage import MinariStorage

    warnings.simplefilter("ignore")
    rng, ending = np.random.default_rng(0), np.arange(EPISODE) == EPISODE - 1
    storage = MinariStorage.new(path, spaces.Box(-np.inf, np.inf, (FEATURES,)), spaces.Discrete(2))
    storage.update_episodes(
        EpisodeBuffer(
            observations=rng.standard_normal((EPISODE + 1, FEATURES), np.float32),
            actions=rng.integers(2, size=EPISODE),
            rewards=rng.random(EPISODE),
            terminations=ending,
            truncations=np.zeros(EPISODE, bool),
        )
        for _ in range(rows // EPISODE)
    )


def measure(path: Path, rows: int) -> None:
    from rlplug.data import Source
    from rlplug.data.reading import read

    start = time.process_time()
    dataset = read(Source(path=path), {})
    seconds = time.process_time() - start
    assert len(dataset) == rows
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )
    stored = sum(file.stat().st_size for file in (path, *path.glob("*")) if file.is_file())
    held = sum(column.nbytes for column in dataset.columns.values())
    sizes = " | ".join(f"{size / 1e6:,.0f}" for size in (stored, held, peak))
    print(f"| {path.suffix[1:]} | {rows:,} | {seconds:.1f} | {sizes} |", flush=True)


def apart(job: Callable[[Path, int], None], path: Path, rows: int) -> None:
    process = multiprocessing.get_context("spawn").Process(target=job, args=(path, rows))
    process.start()
    process.join()
    if process.exitcode:
        sys.exit(process.exitcode)


if __name__ == "__main__":
    print("| Format | Rows | CPU seconds | File MB | Loaded MB | Peak MB |", flush=True)
    for case in sys.argv[1:] or CASES:
        format, count = case.split(":")
        write = {"json": write_horizon, "minari": write_minari}.get(format, write_table)
        with tempfile.TemporaryDirectory() as folder:
            for job in (write, measure):
                apart(job, Path(folder, f"log.{format}"), int(float(count)))
