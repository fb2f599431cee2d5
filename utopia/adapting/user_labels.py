"""The frames that the user labelled: drawn in `utopia label`, corrected in CVAT, or from another tool."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from utopia.adapting.crops import Labelled
from utopia.adapting.timeline import Place
from utopia.adapting.workspace import NothingToResume
from utopia.detection.key_frames import carried
from utopia.errors import UtopiaError
from utopia.formats.classes import find_class
from utopia.formats.label_folder import BOXES_FILE, DONE_FILE, DoneFrames, read_done
from utopia.formats.labelled_video import Sequence
from utopia.geometry import iou, is_proper

# From one frame to the next, a box that was left alone overlaps itself at least this much.
STEADY_IOU = 0.3
CHECKED_PAIRS, LEAST_FITTING_SHARE = 4, 0.3


@dataclass(frozen=True)
class UserLabels:
    """Each video's labelled frames, or None where it has none."""

    origin: Path
    videos: list[DoneFrames | None]

    @classmethod
    def read(cls, path: Path, sequences: list[Sequence]) -> "UserLabels":
        """From ``path`` itself, or for several videos from a folder of each one's name."""
        if path.suffix.lower() in (".zip", ".txt", ".ini") and path.is_file():
            raise UtopiaError(
                f"{path} is a file. Give --labels the folder that holds gt/gt.txt; unzip an export first."
            )
        labels = cls(path, [_read(path, sequence, len(sequences) == 1) for sequence in sequences])
        if not any(labels.videos):
            expected = path / ("" if len(sequences) == 1 else sequences[0].name) / "gt/gt.txt"
            raise UtopiaError(
                f"There are no labels in {path}: expected {expected}, as `utopia label` or CVAT writes it."
            )
        if not labels.drawn_classes:
            raise UtopiaError(
                f"{path} has no box in these frames. Draw some with `utopia label`, and mark the frame done."
            )
        if any(done and _jumps(path, sequence, done) for done, sequence in zip(labels.videos, sequences, strict=True)):
            labels.refuse_if_renumbered(sequences)
        return labels

    def refuse_if_renumbered(self, sequences: list[Sequence]) -> None:
        """Call it once the labels are known not to fit their frames."""
        for done, sequence in zip(self.videos, sequences, strict=True):
            if done and _may_be_renumbered(self.origin, sequence, done):
                raise NothingToResume(
                    f"The labels in {self.origin} are numbered 1 to {len(done.numbers)}, and do not fit those frames. "
                    "CVAT renumbers an export that lacks some frames: export all of them, or with images. "
                    f"If the numbers are right, list them in {DONE_FILE}, one a line."
                )

    @property
    def drawn_classes(self) -> tuple[str, ...]:
        """The names of the classes that have a box."""
        names = (each.classes[index] for each in self.videos if each for index in np.unique(each.objects.classes))
        return tuple(dict.fromkeys(names))

    def frames(self, classes: tuple[str, ...]) -> dict[Place, Labelled]:
        """The labels of these classes, in each frame's pixels. A class that the file does not list is not known."""
        frames = {}
        for video, done in enumerate(self.videos):
            if done is None:
                continue
            renumbered = np.array([-1 if (at := find_class(name, classes)) is None else at for name in done.classes])
            known, objects = np.isin(range(len(classes)), renumbered), done.objects
            objects = objects[is_proper(objects.boxes) & (renumbered[objects.classes] >= 0)]
            for number in done.numbers:
                rows, regions = objects.at(number), done.ignored.at(number).boxes
                frames[Place(video, number)] = Labelled(rows.boxes, renumbered[rows.classes], known, regions=regions)
        return frames


def _folder_of(path: Path, sequence: Sequence) -> Path:
    return path / sequence.name if (path / sequence.name / BOXES_FILE).is_file() else path


def _read(path: Path, sequence: Sequence, is_alone: bool) -> DoneFrames | None:
    folder = _folder_of(path, sequence)
    if not is_alone and folder == path and (path / BOXES_FILE).is_file():
        return None  # one video's export cannot be every video's
    if done := read_done(folder, sequence):
        return done
    if (labelled := sequence.with_labels(folder, is_alone)) is None:
        return None
    labels = labelled.labels()
    return DoneFrames(labelled.labelled_numbers(), labelled.class_names, labels.objects, labels.ignored)


def _may_be_renumbered(path: Path, sequence: Sequence, done: DoneFrames) -> bool:
    """CVAT numbers what is left of a task from 1."""
    folder, count = _folder_of(path, sequence), len(done.numbers)
    is_bare = (folder / BOXES_FILE).is_file() and not any((folder / each).exists() for each in (DONE_FILE, "img1"))
    return is_bare and done.numbers == list(range(1, count + 1)) and count < (sequence.length or 0)


def _jumps(path: Path, sequence: Sequence, done: DoneFrames) -> bool:
    """Whether labels that may be renumbered jump from frame to frame, where the pictures do not."""
    if not _may_be_renumbered(path, sequence, done) or (count := len(done.numbers)) < 2:
        return False
    fits: list[bool] = []
    for number in np.unique(np.linspace(1, count - 1, CHECKED_PAIRS).astype(int)).tolist():
        before, after = (
            cv2.cvtColor(each, cv2.COLOR_BGR2GRAY) for _, each in sequence.some_frames([number, number + 1])
        )
        moved, _ = carried(before, after, done.objects.at(number).boxes)
        fits += (iou(moved, done.objects.at(number + 1).boxes).max(axis=1, initial=0) >= STEADY_IOU).tolist()
    return bool(fits and np.mean(fits) < LEAST_FITTING_SHARE)


def standing_out(frames: dict[Place, Labelled]) -> set[Place]:
    """The frames that are not just one more of a run of tracks: most of what a user changes in a full export."""

    def follows(labels: Labelled, other: Labelled | None) -> bool:
        if other is None or len(other.boxes) != len(labels.boxes):
            return False
        overlaps = iou(labels.boxes, other.boxes) * (labels.classes[:, None] == other.classes)
        return bool((overlaps.max(axis=1, initial=0) >= 2 * STEADY_IOU).all())

    def neighbours(place: Place) -> list[Labelled | None]:
        return [frames.get(place._replace(number=place.number + step)) for step in (-1, 1)]

    return {place for place, labels in frames.items() if not any(follows(labels, each) for each in neighbours(place))}
