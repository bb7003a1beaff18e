"""The files of a run, and the only ways in which they are written."""

import itertools
import json
import os
import re
import shlex
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import filelock

from rlplug.files import DRAFTS, write_text, writing
from rlplug.runs.config import Config, read_config
from rlplug_core.errors import UsageError

_LOCK = ".lock"


class RunFolder:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser()
        self._numbered = False

    @property
    def config(self) -> Path:
        return self.path / "config.toml"

    @property
    def metrics(self) -> Path:
        return self.path / "metrics.jsonl"

    @property
    def summary(self) -> Path:
        return self.path / "summary.json"

    @property
    def state(self) -> Path:
        return self.path / "state"

    @classmethod
    def fresh(cls, stem: str) -> "RunFolder":
        """`runs/STEM`, or the first of `runs/STEM-2`, ... that is free when it is claimed."""
        folder = cls(Path("runs", re.sub(r"[^\w-]+", "-", stem)[:100]))
        folder._numbered = True
        return folder

    def policy(self, checkpoint: str) -> Path:
        if checkpoint not in ("best", "last"):
            raise UsageError(f"The checkpoint must be best or last, not {checkpoint!r}.")
        return self.path / f"{checkpoint}.safetensors"

    def require_unused(self) -> None:
        if os.path.exists(self.config):
            raise UsageError(
                f"{self.path} already holds a run. Choose another --out, "
                f"or go on with: rlplug resume {shlex.quote(str(self.path))}"
            )
        if os.path.isfile(self.path) or (
            os.path.isdir(self.path) and {*os.listdir(self.path)} - {_LOCK, DRAFTS}
        ):
            raise UsageError(
                f"{self.path} already exists and is not an empty folder. Choose another --out."
            )

    def read_config(self) -> Config:
        if not os.path.isfile(self.config):
            problem = "has no config.toml" if os.path.exists(self.path) else "does not exist"
            raise UsageError(f"{self.path} is not a run folder: it {problem}.")
        return read_config(self.config)

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Create the folder for a new run, and hold it. A refusal inside leaves nothing behind."""
        missing = [path for path in (self.path, *self.path.parents) if not os.path.exists(path)]
        stem, numbers = self.path, itertools.count(2)
        try:
            while not _create(self.path) and self._numbered:
                self.path = stem.with_name(f"{stem.name}-{next(numbers)}")
                missing = [self.path]
        except OSError as error:
            raise UsageError(f"Cannot create {self.path}: {error.strerror}.") from None
        with self.held():
            self.require_unused()
            try:
                yield
            except UsageError:
                self._discard(missing)
                raise

    @contextmanager
    def held(self) -> Iterator[None]:
        """Keep other processes out. A kill frees the lock."""
        lock = filelock.FileLock(self.path / _LOCK, timeout=0)
        try:
            lock.acquire()
        except filelock.Timeout:
            raise UsageError(f"Another process is training in {self.path}.") from None
        except OSError as error:
            raise UsageError(f"Cannot write to {self.path}: {error.strerror}.") from None
        try:
            yield
        finally:
            lock.release()

    def write_config(self, config: Config) -> None:
        write_text(self.config, config.to_toml())

    def write_summary(self, summary: Mapping[str, Any]) -> None:
        write_text(self.summary, json.dumps(summary, indent=2) + "\n")

    def append_metrics(self, row: Mapping[str, Any]) -> None:
        with writing(self.metrics), self.metrics.open("a", encoding="utf-8") as file:
            file.write(json.dumps(row) + "\n")

    def settle_metrics(self) -> int:
        """Make the rows so far durable, and give their length in bytes."""
        with writing(self.metrics), self.metrics.open("ab") as file:
            os.fsync(file.fileno())
            return file.tell()

    def cut_metrics(self, length: int) -> None:
        """Drop the rows written after a checkpoint: the resumed run writes them again."""
        with writing(self.metrics), self.metrics.open("a+b") as file:
            file.seek(0)
            file.truncate(file.read(length).rfind(b"\n") + 1)  # whole rows, even of a cut file

    def read_metrics(self) -> list[dict[str, Any]]:
        return [json.loads(line) for line in self.metrics.read_text("utf-8").splitlines()]

    def _discard(self, folders: list[Path]) -> None:
        """Remove a run's own files, and then those of `folders` that are empty."""
        shutil.rmtree(self.state, ignore_errors=True)
        policies = map(self.policy, ("best", "last"))
        for file in (self.config, self.metrics, *policies, self.path / _LOCK):
            with suppress(OSError):
                file.unlink()
        for folder in folders:
            with suppress(OSError):
                folder.rmdir()


def _create(path: Path) -> bool:
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        path.mkdir()
    except FileExistsError:
        return False
    return True
