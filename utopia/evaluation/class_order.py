"""Which of the labels' classes each class of a result file is."""

import logging
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.optimize import linear_sum_assignment

from utopia.errors import UtopiaError
from utopia.evaluation.preparation import MATCH_IOU
from utopia.formats.classes import find_class
from utopia.formats.labelled_video import Sequence
from utopia.geometry import iou, is_proper
from utopia.rows import Rows

logger = logging.getLogger(__name__)

FRAMES_TO_COMPARE = 200
# Another order is named if it fits this many times better, on at least this many boxes.
CLEARLY_BETTER, FEWEST_BOXES = 4, 5


def by_names(file: Path, sequence: Sequence, rows: Rows, names: tuple[str, ...]) -> tuple[Sequence, Rows] | None:
    """The sequence and rows with the classes that both have. None if they share no name."""
    places = [find_class(name, sequence.class_names) for name in names]
    if not (shared := sorted({place for place in places if place is not None})):
        logger.warning(
            f"{file} tracks {', '.join(names)}, and the labels have {', '.join(sequence.class_names)}. "
            "They are paired in order; --classes pairs them otherwise."
        )
        return None
    if unlabelled := [names[index] for index in np.unique(rows.classes) if places[index] is None]:
        logger.warning(f"{file}: the labels have no class {', '.join(unlabelled)}, so those tracks are not scored.")
    labelled: list[int] = (
        np.unique(sequence.labels().objects.classes).tolist() if len(shared) < len(sequence.class_names) else []
    )
    if untracked := [sequence.class_names[index] for index in labelled if index not in shared]:
        logger.warning(f"{file} did not look for {', '.join(untracked)}, so those labels are not scored.")
    if len(shared) < len(sequence.class_names):
        sequence = sequence.with_classes(sequence.class_names[index] for index in shared)
    return sequence, renamed(rows, names, sequence.class_names)


def renamed(rows: Rows, own: tuple[str, ...], wanted: tuple[str, ...]) -> Rows:
    """The rows whose class, among their `own` names, is `wanted`, numbered by its place there."""
    classes = np.array([-1 if (place := find_class(name, wanted)) is None else place for name in own])[rows.classes]
    return replace(rows, classes=classes)[classes >= 0]


def refuse_misfit(place: Path, pairs: list[tuple[Sequence, Rows]]) -> None:
    """Stop if the results' boxes lie on labels of other classes than their numbers say, and say which order fits."""
    names = pairs[0][0].class_names
    if len(names) < 2:
        return
    count = max(int(rows.classes.max(initial=0)) for _, rows in pairs) + 1
    together = np.zeros((count, len(names)), int)
    for sequence, rows in pairs:
        if sequence.class_names == names:
            _count_overlaps(together, rows[is_proper(rows.boxes)], sequence.labels().objects)
    own, best = linear_sum_assignment(together + 0.5 * np.eye(*together.shape), maximize=True)
    moved = own[own != best]
    fitting, assumed = together[moved, best[own != best]].sum(), together[moved, moved].sum()
    if fitting >= max(FEWEST_BOXES, CLEARLY_BETTER * assumed):
        raise UtopiaError(
            f"The classes in {place} do not fit the labels' order, {','.join(names[:count])}. They fit "
            f"--classes {','.join(names[index] for index in best)}. Give the order that is right."
        )


def _count_overlaps(together: np.ndarray, rows: Rows, objects: Rows) -> None:
    frames = np.intersect1d(rows.frames, objects.frames)
    for frame in frames[:: len(frames) // FRAMES_TO_COMPARE + 1].tolist():
        found, real = rows.at(frame), objects.at(frame)
        overlaps = iou(found.boxes, real.boxes)
        hit = overlaps.max(axis=1) >= MATCH_IOU
        np.add.at(together, (found.classes[hit], real.classes[overlaps.argmax(axis=1)[hit]]), 1)
