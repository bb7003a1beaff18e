"""Slow environments, stepped side by side in worker processes that share their arrays."""

import contextlib
import json
import mmap
import multiprocessing
import os
import random
import signal
import sys
from collections.abc import Sequence
from multiprocessing.connection import Connection
from typing import Any

import numpy as np

from rlplug.envs.gym_batch import EnvFailure, GymBatch, MakeEnv
from rlplug.envs.simulator import Simulator
from rlplug.envs.spaces import Array
from rlplug.envs.spec import Spec
from rlplug_core.errors import UsageError, describe

_SECONDS_TO_CLOSE = 2


class WorkerBatch(Simulator):
    """Gives the same results as a `GymBatch`, whatever the number of workers."""

    skips_idle = True

    def __init__(
        self, make: MakeEnv, spec: Spec, count: int, extras: Sequence[str], workers: int
    ) -> None:
        if "fork" not in multiprocessing.get_all_start_methods():
            raise UsageError("Worker processes need Linux or macOS. Set workers=0.")
        super().__init__(spec, count)
        self.seen = {name: _shared(array) for name, array in self.seen.items()}
        self.extras = {key: _shared(np.zeros(count, np.float32)) for key in extras}
        self.reward, self.idle = _shared(self.reward), _shared(self.idle)
        self.terminated, self.truncated = _shared(self.terminated), _shared(self.truncated)
        self._actions = _shared(spec.blank_played(count))
        self._owner: list[_Worker] = []
        self._workers: list[_Worker] = []
        for share in np.array_split(np.arange(count), min(workers, count)):
            worker = _Worker(self, make, slice(int(share[0]), int(share[-1]) + 1))
            self._workers.append(worker)
            self._owner += [worker] * len(share)

    def reset(self, index: int, seed: int) -> None:
        worker = self._owner[index]
        worker.ask([index - worker.rows.start, seed])
        if failure := worker.answer():
            raise failure

    def step(self, actions: Array) -> None:
        self._actions[...] = actions
        for worker in self._workers:
            worker.ask(None)
        # Hear them all first: an answer left unread would be taken for that to the next request.
        for failure in [worker.answer() for worker in self._workers]:
            if failure:
                raise failure

    def close(self) -> None:
        for worker in self._workers:
            worker.pipe.close()
        for worker in self._workers:
            worker.process.join(_SECONDS_TO_CLOSE)
            worker.process.kill()
            worker.process.join()

    def serve(self, make: MakeEnv, rows: slice, pipe: Connection, parent_end: Connection) -> None:
        """A worker's life: answer requests until the parent's end closes, even by its death."""
        for inherited in [parent_end, *(worker.pipe for worker in self._workers)]:
            inherited.close()
        for stop in (signal.SIGINT, signal.SIGTERM):  # the parent saves first, then closes us
            signal.signal(stop, signal.SIG_IGN)
        if torch := sys.modules.get("torch"):
            torch.set_num_threads(1)
        # A fork inherits the global generators, which would make every worker's draws the same.
        np.random.seed(np.random.randint(2**31) + rows.start)  # noqa: NPY002
        random.seed(np.random.randint(2**31))  # noqa: NPY002
        batch = None
        with contextlib.suppress(EOFError, ConnectionError):
            while True:
                request, failure = json.loads(pipe.recv_bytes()), None
                try:
                    batch = batch or self._own_batch(make, rows)
                    batch.reset(*request) if request else batch.step(self._actions[rows])
                except EnvFailure as error:
                    failure = [error.index, str(error)]
                except Exception as error:
                    failure = [0, f"raised {describe(error)}"]
                pipe.send_bytes(json.dumps(failure).encode())
        if batch:
            batch.close()
        os._exit(0)

    def _own_batch(self, make: MakeEnv, rows: slice) -> GymBatch:
        batch = GymBatch(make, self.spec, rows.stop - rows.start)
        batch.seen = {name: array[rows] for name, array in self.seen.items()}
        batch.extras = {name: array[rows] for name, array in self.extras.items()}
        for name in ("reward", "terminated", "truncated", "idle"):
            setattr(batch, name, getattr(self, name)[rows])
        return batch


class _Worker:
    def __init__(self, batch: WorkerBatch, make: MakeEnv, rows: slice) -> None:
        context = multiprocessing.get_context("fork")  # so that `make` need not be pickled
        self.rows = rows
        self.pipe, far_end = context.Pipe()
        arguments = (make, rows, far_end, self.pipe)
        self.process = context.Process(target=batch.serve, args=arguments, daemon=True)
        self.process.start()
        far_end.close()

    def ask(self, request: Any) -> None:
        with contextlib.suppress(ConnectionError):  # `answer` reports a dead worker
            self.pipe.send_bytes(json.dumps(request).encode())

    def answer(self) -> EnvFailure | None:
        try:
            failure = json.loads(self.pipe.recv_bytes())
        except (EOFError, ConnectionError):
            self.process.join(_SECONDS_TO_CLOSE)
            code = self.process.exitcode or 0
            end = f"was killed by {signal.Signals(-code).name}" if code < 0 else f"exited ({code})"
            held = f"environments {self.rows.start} to {self.rows.stop - 1}"
            failure = [0, f"is gone: the worker process with {held} {end}"]
        return EnvFailure(self.rows.start + failure[0], failure[1]) if failure else None


def _shared(array: Array) -> Array:
    shared: Array = np.ndarray(array.shape, array.dtype, mmap.mmap(-1, max(array.nbytes, 1)))
    shared[...] = array
    return shared
