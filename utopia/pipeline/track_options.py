"""How `utopia track` is to track, for files and streams alike."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from utopia.geometry import to_centres
from utopia.pipeline.loop import TrackedFrame
from utopia.pipeline.sinks import Overlay
from utopia.tracking.tracker import LOST_SECONDS

if TYPE_CHECKING:
    from utopia.counting.regions import Regions


@dataclass(frozen=True)
class Options:
    """Work is resumed only under equal options, so each one's `repr` must state all of its value.

    Attributes:
        class_names: The classes to detect or, with files of detections, the names of theirs.
        regions: The arena to keep to, and the lines and zones to draw.
        columns: Of the files of detections, in place of their headers.
        tracker: Arguments of `Tracker`.
    """

    class_names: list[str] | None = None
    offline: bool = False
    regions: Regions | None = None
    columns: str | None = None
    tracker: dict[str, Any] = field(default_factory=dict)

    def keep(self, boxes: np.ndarray) -> np.ndarray:
        """(N,) whether the centres of (N, 4 or more) boxes lie in the arena."""
        return self.regions.in_arena(to_centres(boxes[:, :4])) if self.regions else np.ones(len(boxes), bool)

    def within_arena(self, frame: TrackedFrame) -> TrackedFrame:
        """The tracker sees no detection outside it, but may smooth or fill in a box that lies there."""
        return frame._replace(tracks=frame.tracks[self.keep(frame.tracks.boxes)]) if self.regions else frame

    def overlay(self) -> Overlay | None:
        """For one video."""
        return _RegionsOverlay(self.regions, self.tracker) if self.regions else None


class _RegionsOverlay:
    def __init__(self, regions: Regions, tracker: dict[str, Any]) -> None:
        from utopia.counting.overlay import RegionOverlay

        # Counted individuals may come back at any time, and others until just after the tracker's wait.
        lost_seconds = math.inf if tracker.get("objects") else tracker.get("lost_seconds", LOST_SECONDS) + 1
        self._drawing = RegionOverlay(regions, lost_seconds)

    def write(self, frame: TrackedFrame) -> None:
        self._drawing.add(frame.tracks, frame.time)

    def draw(self, image: np.ndarray) -> np.ndarray:
        return self._drawing.draw(image)
