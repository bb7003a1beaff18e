import pytest
import torch

from rlplug.kit.compiled import cache


@pytest.fixture
def tapes_run_in_python(monkeypatch):
    """Replay each tape operator by operator, in place of compiling it."""

    def replay(tape):
        names = {"ops": torch.ops, "torch": torch}
        exec(tape.source, names)
        return lambda inputs: names["step"](*inputs)

    monkeypatch.setattr(cache, "load", lambda tapes: list(map(replay, tapes)))
