"""Hold back Ctrl-C and SIGTERM until the run is at a point where it can be saved."""

import signal
import threading
import time
from types import FrameType, TracebackType
from typing import Any, Self

_ECHO_SECONDS = 1.0


class Interrupted(KeyboardInterrupt):
    """A signal stopped the run. The message says whether it was saved, and how to go on."""

    def __init__(self, number: int, message: str = "Interrupted.") -> None:
        super().__init__(message)
        self.exit_code = 128 + number


class Interrupts:
    """Inside the block a signal raises at once, unless `deferring`; a second Ctrl-C always does."""

    def __init__(self) -> None:
        self.deferring = False
        self.pending: int | None = None
        self._heard = 0.0
        self._previous: dict[int, Any] = {}

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                self._previous[number] = signal.signal(number, self._handle)
        return self

    def __exit__(self, kind: object, error: BaseException | None, _: TracebackType | None) -> None:
        for number, handler in self._previous.items():
            signal.signal(number, handler)

    def check(self) -> None:
        if self.pending:
            raise Interrupted(self.pending)

    def _handle(self, number: int, _: FrameType | None) -> None:
        now = time.monotonic()
        # Launchers such as `timeout` deliver one signal twice, to the process and to its group.
        insisting = self.pending and number == signal.SIGINT and now - self._heard > _ECHO_SECONDS
        if insisting or not self.deferring:
            raise KeyboardInterrupt if insisting else Interrupted(number)
        if not self.pending:
            self.pending, self._heard = number, now
