"""One sequence through the pipeline and its journal: earlier work is read back, and only the rest is done."""

import itertools
from collections.abc import Generator, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from utopia.detection.detector import Detector
from utopia.errors import FramesLost
from utopia.formats.spool import SpooledDetections
from utopia.pipeline.journal import Journal
from utopia.pipeline.loop import FinalClasses, TrackedFrame, track_online, track_whole
from utopia.pipeline.observations import Keep, Observation, lightened, observe
from utopia.pipeline.progress import with_progress
from utopia.pipeline.sources import Source
from utopia.rows import Rows
from utopia.tracking.tracker import Tracker

ABSENT = np.zeros((0, 0))


@dataclass
class ResumableRun:
    """Tracks a source, working in `folder`.

    Attributes:
        settings: As for `Tracker`.
        lost: Set once the source turns out to have lost its end. The frames before that are all given.
    """

    source: Source
    found: SpooledDetections | Detector
    folder: Path
    settings: dict[str, Any]
    keep: Keep | None = None
    lost: FramesLost | None = field(default=None, init=False)

    def __post_init__(self) -> None:
        sequence = self.source.sequence
        self.journal = Journal(self.folder, sequence, (Tracker(sequence.fps, **self.settings), {}))

    def online(self, several_classes: bool, want_images: bool) -> Generator[TrackedFrame, None, None]:
        """Every frame from the first, with final classes. With one class, new frames come as they are tracked."""
        new = self._track(want_images and not several_classes)
        if not several_classes:
            yield from itertools.chain(self._tracked_so_far(), new)
            return
        for _ in new:
            pass
        final = FinalClasses(_rows(0, block.columns) for block in self.journal.blocks())
        for frame in with_progress(self._tracked_so_far(), self.source.sequence, doing="Writing"):
            yield frame._replace(tracks=final.given_to(frame.tracks))

    def offline(self) -> Generator[TrackedFrame, None, None]:
        """As `online`, by `track_offline`. The journal then holds what was observed."""
        for each in map(lightened, self._observe(False)):
            optional = (ABSENT if array is None else array for array in (each.camera, each.embeddings))
            self.journal.append(each.time, each.detections, *optional)
        self.journal.commit()
        seen = (
            Observation(number, time, found, _if_present(camera), None, _if_present(embeddings))
            for number, time, (found, camera, embeddings) in self.journal.frames()
        )
        frames = track_whole(seen, self.source.sequence.fps, **self.settings)
        yield from with_progress(frames, self.source.sequence, doing="Writing")

    def _observe(self, want_images: bool) -> Iterator[Observation]:
        (_, memory), sequence, done = self.journal.state, self.source.sequence, self.journal.done
        camera, start = self.source.camera_file, sequence.first + done
        try:
            rest = observe(sequence, self.found, camera, want_images, keep=self.keep, start=start, memory=memory)
            yield from with_progress(rest, sequence, done)
        except FramesLost as lost:
            self.lost = lost

    def _track(self, want_images: bool) -> Iterator[TrackedFrame]:
        tracker, _ = self.journal.state
        for frame in track_online(self._observe(want_images), tracker):
            rows = frame.tracks
            self.journal.append(frame.time, rows.ids, rows.boxes, rows.scores, rows.classes, frame.detections)
            yield frame
        self.journal.commit()

    def _tracked_so_far(self) -> Iterator[TrackedFrame]:
        for number, time, arrays in self.journal.frames():
            yield TrackedFrame(number, time, _rows(number, arrays), arrays[-1])


def _rows(number: int, arrays: list[np.ndarray]) -> Rows:
    ids, boxes, scores, classes, _ = arrays
    return Rows(np.full(len(ids), number), ids, boxes, scores, classes)


def _if_present(array: np.ndarray) -> np.ndarray | None:
    return array if array.shape[1] else None
