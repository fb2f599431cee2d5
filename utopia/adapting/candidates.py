"""The checkpoints that a run may end on, and the choice among them."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path

from utopia.adapting.signals import HeldOut, Signals, measure
from utopia.adapting.workspace import Workspace
from utopia.detection.saved import SavedDetector
from utopia.detection.trained import TrainedDetector

# The signals come from a few frames, so a checkpoint must beat the starting model by more than their noise.
MARGIN_OVER_START = 0.01


@dataclass(frozen=True)
class Candidate:
    """A checkpoint. Step 0 is the model that the run started from."""

    step: int
    signals: Signals
    folder: Path


class Candidates:
    """Each is kept in the workspace as a model folder."""

    def __init__(self, workspace: Workspace, frames: list[HeldOut]) -> None:
        self.workspace, self.frames = workspace, frames
        self._signals: dict[str, dict[str, float]] = workspace.notes.setdefault("signals", {})

    def all(self) -> list[Candidate]:
        steps = sorted(map(int, self._signals))
        return [Candidate(step, Signals(**self._signals[str(step)]), self._folder(step)) for step in steps]

    def best(self) -> Candidate:
        return max(self.all(), key=lambda each: each.signals.merit + MARGIN_OVER_START * (each.step == 0))

    def add(self, step: int, saved: SavedDetector, detector: TrainedDetector) -> None:
        """Judge a checkpoint by its ``detector``, whose odds are 1. A trained one takes its odds from the result."""
        signals = measure(detector, self.frames)
        (replace(saved, odds=signals.odds) if step else saved).save(self._folder(step))
        self._signals[str(step)] = asdict(signals)
        self.workspace.save()

    def _folder(self, step: int) -> Path:
        return self.workspace.folder / f"candidates/{step}"
