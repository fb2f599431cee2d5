"""A model's boxes, for the user to check."""

import threading

import numpy as np

from utopia.detection.detector import Detector
from utopia.errors import UtopiaError
from utopia.formats.classes import class_indices, find_class
from utopia.geometry import is_proper
from utopia.page.store import Boxes

DRAWN_SCORE = 0.5  # from here, a box is more likely to be right than wrong
MOST_UNNAMED_CLASSES = 20  # a model with more is a general one, and the user wants only a few of them


class Proposer:
    """Runs a detector once on each frame that is asked for.

    Attributes:
        classes: the folder's, or the detector's own if the folder has none. The detector need not know them all.
    """

    def __init__(self, detector: Detector, classes: list[str]) -> None:
        known = detector.class_names
        if not classes and len(known) > MOST_UNNAMED_CLASSES:
            raise UtopiaError(f"The model has {len(known)} classes. Say which to draw, such as --classes {known[0]}.")
        self.classes = classes or list(known)
        self._places = np.full(len(known), -1)  # each of the detector's classes among `classes`
        for place, name in enumerate(self.classes):
            if (index := find_class(name, known)) is not None:
                self._places[index] = place
        if (self._places < 0).all():
            class_indices(self.classes, known, "the model")  # refuses them, and lists the model's
        self._detector, self._lock = detector, threading.Lock()
        self._found: dict[int, np.ndarray] = {}

    def boxes(self, number: int, image: np.ndarray) -> Boxes:
        """The likely boxes, cut to the frame."""
        rows = self._rows(number, image)
        boxes = rows[:, :4].clip(0, image.shape[1::-1] * 2).round(2)
        return np.column_stack([boxes, rows[:, 5]])[(rows[:, 4] >= DRAWN_SCORE) & is_proper(boxes)].tolist()

    def doubt(self, number: int, image: np.ndarray) -> float:
        """How many boxes the user can expect to add or delete, if the scores are true chances."""
        scores = self._rows(number, image)[:, 4]
        return float(np.minimum(scores, 1 - scores).sum())

    def _rows(self, number: int, image: np.ndarray) -> np.ndarray:
        """(N, 6) x1 y1 x2 y2 score class, with classes that index `classes`."""
        with self._lock:
            if number not in self._found:
                if hasattr(self._detector, "memory"):  # it would carry boxes over from the last frame that it saw
                    self._detector.memory = {}
                [found] = self._detector.detect([image])
                rows = np.array(found.rows, float)
                rows[:, 5] = self._places[rows[:, 5].astype(int)]
                self._found[number] = rows[rows[:, 5] >= 0]
            return self._found[number]
