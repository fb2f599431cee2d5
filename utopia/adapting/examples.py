"""The second stage: from the user's labels and the teacher's views to frames to train on and frames to judge on."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from utopia.adapting.crops import ZOOM, Example, Labelled
from utopia.adapting.judging import Check, Tally, sure, unmatched
from utopia.adapting.progress import RunProgress
from utopia.adapting.pseudo_labels import TeacherViews, confirmed, label_threshold
from utopia.adapting.teacher import Teacher
from utopia.adapting.teacher_pass import TeacherFrame, run_teacher, teachers_answers, too_few_objects
from utopia.adapting.timeline import Place, Timeline, spread
from utopia.adapting.user_labels import UserLabels, standing_out
from utopia.adapting.workspace import Workspace
from utopia.detection.adapted import StudentDetector
from utopia.detection.student import at_short_side
from utopia.formats.atomic import atomic_path
from utopia.formats.images import write_jpeg
from utopia.geometry import iou
from utopia.tracking.scores import INSTANT_SCORE

Item = TypeVar("Item")

FEWEST_OBJECTS = 8
MOST_JUDGED = 8
# The agreement with the user from which a teacher labels a class, and below which the labels may be of other frames.
TRUSTED_AGREEMENT, MISFIT_AGREEMENT = 0.5, 0.2
UNCHANGED_IOU, SAME_PLACE_IOU = 0.85, 0.5
STORING_SHARE, FRAMES_IN_A_RUN = 0.25, 50


def evenly(items: Sequence[Item], count: int) -> list[Item]:
    return [items[index] for index in sorted(itertools.islice(spread(len(items)), count))]


@dataclass
class Examples:
    """What there is to learn from. Labels are in their frames' pixels.

    Attributes:
        drawn, taught: the user's frames and the teacher's, to train on.
        trusted: (C,) the classes that the teacher labels.
        users_checks, teachers_checks: frames to judge on. The user's are too precious to stay out of training.
    """

    timeline: Timeline
    drawn: dict[Place, Labelled]
    taught: dict[Place, Labelled]
    trusted: np.ndarray
    users_checks: list[Check]
    teachers_checks: list[Check]

    def boxes(self) -> np.ndarray:
        """(N, 4) all boxes to train on, in units of their frame's shorter side."""
        frames = self.drawn | self.taught
        return np.vstack([labels.boxes / self.timeline.short_side(place) for place, labels in frames.items()])

    def example(self, workspace: Workspace, kind: str, place: Place, labels: Labelled) -> Example:
        return Example(workspace.file_of(kind, place, ".jpg"), labels.scaled(1 / self.timeline.short_side(place)))

    def pools(self, workspace: Workspace, short_side: int, teacher: Teacher | None) -> dict[str, list[Example]]:
        """The frames that the user changed, their others, and the teacher's.

        The first are all stored, and the second for as long as there is time.
        """
        changed, deadline = standing_out(self.drawn), workspace.share + STORING_SHARE
        # The student that made a full export is quick enough to tell which frames are no longer its own.
        earlier = teacher if teacher and isinstance(teacher.detector, StudentDetector) else None
        others = sorted(self.drawn.keys() - changed)
        runs = [others[first : first + FRAMES_IN_A_RUN] for first in range(0, len(others), FRAMES_IN_A_RUN)]
        notes, stored = workspace.notes.setdefault("changed", []), list[Place]()
        for places in [sorted(changed), *(runs[index] for index in spread(len(runs)))]:
            missing = [place for place in places if not workspace.file_of("drawn", place, ".jpg").exists()]
            if missing and stored and (workspace.share > deadline or "training_began" in workspace.notes):
                break
            for place, image in self._images(missing):
                if earlier and _differs(earlier.glance(image)[0], self.drawn[place]):
                    notes.append(list(place))
                store_frame(workspace, "drawn", place, image, short_side)
            stored += places
        changed |= {Place(*each) for each in notes}
        workspace.notes["drawn_frames"] = len(stored)
        workspace.save()
        return {
            "changed": [self.example(workspace, "drawn", at, self.drawn[at]) for at in stored if at in changed],
            "unchanged": [self.example(workspace, "drawn", at, self.drawn[at]) for at in stored if at not in changed],
            "taught": [self.example(workspace, "teacher", *each) for each in self.taught.items()],
        }

    def _images(self, places: list[Place]) -> Iterator[tuple[Place, np.ndarray]]:
        for video, group in itertools.groupby(places, key=lambda place: place.video):
            for number, image in self.timeline.sequences[video].some_frames(place.number for place in group):
                yield Place(video, number), image


def store_frame(workspace: Workspace, kind: str, place: Place, image: np.ndarray, short_side: int) -> None:
    """Keep a frame, no larger than training needs."""
    with atomic_path(workspace.file_of(kind, place, ".jpg")) as partial:
        write_jpeg(partial, at_short_side(image, min(ZOOM * short_side, *image.shape[:2])))


def _differs(rows: np.ndarray, labels: Labelled) -> bool:
    """Whether the labels are not just tracks of these detections."""
    false, missed = unmatched(rows, labels, UNCHANGED_IOU)
    return bool(missed.any() or (rows[false, 4] >= INSTANT_SCORE).any())


def gather_examples(
    workspace: Workspace,
    timeline: Timeline,
    classes: tuple[str, ...],
    user: UserLabels | None,
    teacher: Teacher | None,
    progress: RunProgress,
) -> Examples:
    drawn, checks = user.frames(classes) if user else {}, list[Check]()
    trusted = teacher.taught.copy() if teacher else np.zeros(len(classes), bool)
    if user:
        places = evenly(sorted(standing_out(drawn) or drawn), MOST_JUDGED)
        answers = teachers_answers(workspace, timeline, teacher, places) if teacher else [None] * len(places)
        checks = [Check(place, drawn[place], rows) for place, rows in zip(places, answers, strict=True)]
    if user and teacher:
        tally = Tally.of(
            [rows for *_, rows in checks if rows is not None], [check.labels for check in checks], len(classes)
        )
        if tally.false.sum() >= FEWEST_OBJECTS and tally.agreement(teacher.taught) < MISFIT_AGREEMENT:
            user.refuse_if_renumbered(timeline.sequences)
        # A teacher that cannot see a class, such as people from above, would teach that there is none.
        is_drawn = np.isin(range(len(classes)), np.concatenate([labels.classes for labels in drawn.values()]))
        trusted &= ~is_drawn | [tally.agreement(index) >= TRUSTED_AGREEMENT for index in range(len(classes))]
    taught, held_out = {}, []
    if teacher and trusted.any():
        progress.say("The detector is labelling frames.")
        frames = run_teacher(workspace, timeline, teacher, progress, has_labels=bool(user))
        for frame, labels in _teachers_labels(frames, trusted, checks):
            if frame.judged is not None:
                held_out.append(Check(frame.place, labels, frame.judged))
            elif frame.place not in drawn:
                taught[frame.place] = labels
        found = [sum(len(each.boxes) for each in part) for part in (taught.values(), [c.labels for c in held_out])]
        if not user and found[0] < FEWEST_OBJECTS:
            raise too_few_objects(sum(found), len(frames))
    return Examples(timeline, drawn, taught, trusted, checks, held_out)


def _teachers_labels(
    frames: list[TeacherFrame], trusted: np.ndarray, users_checks: list[Check]
) -> Iterator[tuple[TeacherFrame, Labelled]]:
    """Where the user has contradicted the teacher, it counts for nothing in other frames too."""
    disputed: dict[int, list[np.ndarray]] = {}
    for place, labels, rows in users_checks:
        assert rows is not None
        false, missed = unmatched(sure(rows), labels)
        disputed.setdefault(place.video, []).extend([*sure(rows)[false, :4], *labels.boxes[missed]])
    views = [TeacherViews(*(rows[trusted[rows[:, 5].astype(int)]] for rows in frame.views)) for frame in frames]
    threshold = label_threshold(views) if frames else 0
    for frame, own in zip(frames, views, strict=True):
        labels, places = confirmed(own, threshold, trusted), np.reshape(disputed.get(frame.place.video, []), (-1, 4))
        kept = (iou(labels.boxes, places) < SAME_PLACE_IOU).all(axis=1)
        doubtful = np.r_[labels.doubtful, places]
        yield frame, replace(labels, boxes=labels.boxes[kept], classes=labels.classes[kept], doubtful=doubtful)
