"""The folder that holds an unfinished run, and the clock that goes on with it after an interruption."""

import json
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from utopia.errors import UtopiaError
from utopia.formats.atomic import atomic_path

RECORD_FILE = "unfinished-run.json"


class NothingToResume(UtopiaError):
    """The run cannot succeed with these arguments, so its folder is of no further use."""


class Workspace:
    """A run's files and its time budget.

    Attributes:
        notes: plain values that last through an interruption, as of the last ``save``.
    """

    def __init__(self, folder: Path, notes: dict[str, Any], seconds: float, started: float) -> None:
        self.folder, self.notes, self.seconds = folder, notes, seconds
        self.resumed = "spent" in notes
        self._started = started - notes.get("spent", 0)

    @property
    def spent(self) -> float:
        """Seconds, with those of earlier sittings."""
        return time.monotonic() - self._started

    @property
    def share(self) -> float:
        """How much of the budget has gone."""
        return self.spent / self.seconds

    def deadline(self, share: float) -> float:
        """The ``time.monotonic()`` at which this much of the budget will have gone."""
        return self._started + share * self.seconds

    def file_of(self, kind: str, place: tuple[int, int], suffix: str) -> Path:
        """Where to keep something of one frame of one video."""
        return self.folder / kind / f"{place[0]}-{place[1]}{suffix}"

    def save(self) -> None:
        with atomic_path(self.folder / RECORD_FILE) as partial:
            partial.write_text(json.dumps(self.notes | {"spent": self.spent}), encoding="utf-8")


@contextmanager
def open_workspace(out: Path, inputs: str, seconds: float, started: float) -> Iterator[Workspace]:
    """``<out>.unfinished``, new or as a run with the same ``inputs`` left it. It is removed when the block succeeds."""
    folder = out.resolve().with_name(f"{out.resolve().name}.unfinished")
    if not folder.exists():
        with atomic_path(folder) as partial:
            partial.mkdir()
            (partial / RECORD_FILE).write_text(json.dumps({"inputs": inputs}), encoding="utf-8")
    try:
        notes = json.loads((folder / RECORD_FILE).read_bytes())
    except (FileNotFoundError, NotADirectoryError, ValueError):
        raise UtopiaError(
            f"{folder} is in the way of this run's working files. Move it, or choose another --out."
        ) from None
    if notes.get("inputs") != inputs:
        raise UtopiaError(
            f"{folder} holds an unfinished run on other video, classes, labels or model. "
            "Repeat that run's command to finish it, or delete the folder."
        )
    try:
        with FileLock(folder / "lock", blocking=False):
            yield Workspace(folder, notes, seconds, started)
    except Timeout:
        raise UtopiaError(f"Another run is adapting into {out}. Wait for it, or choose another --out.") from None
    except NothingToResume:
        _remove(folder)
        raise
    _remove(folder)


def _remove(folder: Path) -> None:
    # Renamed first, so that a kill halfway leaves nothing that could be resumed.
    shutil.rmtree(folder.rename(folder.with_name(f".{folder.name}.{time.time_ns()}")))
