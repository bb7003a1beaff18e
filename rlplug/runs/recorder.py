"""`run --record`: write down the training episodes, exactly once even across a resume."""

import json
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np

from rlplug.data.recording import Recording, description_of
from rlplug.files import write_text
from rlplug.kit.run import Run
from rlplug.runs.folder import RunFolder
from rlplug_core.errors import UsageError


class Recorder:
    """Keeps whole episodes: those that begin once `record_from` and its score are both reached."""

    def __init__(self, run: Run, recording: Recording) -> None:
        self._run, self.recording = run, recording
        self._episode = np.full(run.settings.num_envs, -1)  # -1: not being recorded
        self._step = np.zeros(run.settings.num_envs, np.int64)
        self._rows = np.zeros(0, np.int64)
        self._begun = 0
        self._known = run.collector.propensities and bool(run.spec.choices)
        self._propensity = np.full(run.settings.num_envs, np.nan, np.float32)
        self._columns = run.collector.transition | {
            "episode": self._episode,
            "step": self._step,
            "action": run.collector.played,
            "propensity": self._propensity,
            "truncated": run.collector.envs.truncated,
        }
        run.collector.listener = self._note_step
        run.keep("recorder", self)

    @classmethod
    def begin(cls, run: Run, folder: RunFolder, path: Path, env: str, policy: str) -> Self:
        timed = "time_diff" in run.collector.transition
        recording = Recording.new(path, run.spec, env, policy, time_diff=timed)
        inside = path.resolve().is_relative_to(folder.path.resolve())  # then they move together
        where = path.resolve().relative_to(folder.path.resolve()) if inside else path.resolve()
        write_text(_note_in(folder), json.dumps({"path": str(where), "id": recording.about["id"]}))
        return cls(run, recording)

    @classmethod
    def go_on(cls, run: Run, folder: RunFolder, moved_to: Path | None) -> Self | None:
        """The recorder of a run that had one. It touches only the recording that the run began."""
        if not _note_in(folder).exists():
            if moved_to:
                raise UsageError("This run has no recording to go on with.")
            return None
        note = json.loads(_note_in(folder).read_text("utf-8"))
        path = moved_to or folder.path / note["path"]
        about = description_of(path) if path.is_dir() else None
        if not about or about.get("id") != note["id"]:
            raise UsageError(
                f"This run's recording is not in {path}. Say where it is: "
                f"rlplug resume {shlex.quote(str(folder.path))} --record PATH"
            )
        recording = Recording(path, about, time_diff="time_diff" in run.collector.transition)
        recording.parts = 1
        return cls(run, recording)

    def state_dict(self) -> dict[str, Any]:
        self.recording.flush()
        counts = {"parts": self.recording.parts, "begun": self._begun}
        return counts | {"episode": self._episode, "step": self._step}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._episode[:], self._step[:] = state["episode"], state["step"]
        self.recording.parts, self._begun = state["parts"], state["begun"]
        self._rows = np.flatnonzero(self._episode >= 0)

    def _note_step(self) -> None:
        collector = self._run.collector
        if len(fresh := collector.first.nonzero()[0]):
            self._episode[fresh] = self._begun + np.arange(len(fresh)) if self._due() else -1
            self._step[fresh] = 0
            self._begun += len(fresh)
            self._rows = np.flatnonzero(self._episode >= 0)
        if len(self._rows):
            if self._known:
                np.exp(np.minimum(collector.log_prob, 0), self._propensity)
            self.recording.add(self._columns, self._rows)
        self._step += 1

    def _due(self) -> bool:
        settings, clock = self._run.settings, self._run.clock
        bar = settings.record_from_score
        return clock.episodes >= settings.record_from and (bar is None or clock.best_score >= bar)


def _note_in(folder: RunFolder) -> Path:
    return folder.state / "recording.json"
