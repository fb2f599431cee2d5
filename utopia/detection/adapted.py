"""The detectors of a model folder, on ONNX Runtime. Nothing here imports torch."""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, islice
from typing import Any

import numpy as np

from utopia.detection.detector import Detector, Found, scale_odds
from utopia.detection.folder import StoredModel
from utopia.detection.key_frames import KeyFrameDetector
from utopia.detection.onnx_network import CPU, OnnxNetwork, cores, providers_for
from utopia.detection.student import COARSEST_STRIDE, STRIDE, at_short_side, find, planes_of
from utopia.detection.tiling import detect_in_tiles
from utopia.formats.classes import class_indices
from utopia.geometry import is_proper

# Numbers that all layers together may make for each pixel: a few times what ours do.
STUDENT_VALUES, TEACHER_VALUES = 600, 4000
MOST_WORKERS, MOST_QUERIES = 8, 3000
TILE_DEPTH = 2


def _renumbering(known: tuple[str, ...], chosen: tuple[str, ...]) -> np.ndarray:
    return np.array([chosen.index(name) if name in chosen else -1 for name in known])


class StudentDetector:
    """The student alone. See ``Detector``. ``chosen`` are the classes to keep, as the model spells them."""

    device = "cpu"  # as far as torch's threads are concerned

    def __init__(self, model: StoredModel, chosen: tuple[str, ...], providers: list[Any]) -> None:
        self.class_names, self._renumbered = chosen, _renumbering(model.classes, chosen)
        self.short_side, self.odds = model.student.short_side, model.student.odds
        self._network = OnnxNetwork(model.student.network, f"The student of {model.origin}", STUDENT_VALUES, providers)
        side = 2 * COARSEST_STRIDE
        shapes = self._network.output_shapes((1, 3, side, side))
        cells = [(1, side // STRIDE, side // STRIDE)] * 3
        if [(*shape[:1], *shape[2:]) for shape in shapes] != cells or (shapes[0][1], shapes[1][1]) != (
            len(model.classes),
            4,
        ):
            raise self._network.refusal(
                f"it does not give scores of {len(model.classes)} classes, boxes and embeddings"
            )

    def __call__(self, frame: np.ndarray, threads: int = 1) -> Found:
        rows, embeddings = find(lambda planes: self._network(planes, threads), frame, self.short_side)
        assert embeddings is not None
        rows[:, 4], rows[:, 5] = scale_odds(rows[:, 4], self.odds), self._renumbered[rows[:, 5].astype(int)]
        return Found(rows[rows[:, 5] >= 0], embeddings[rows[:, 5] >= 0])

    def glance(self, image: np.ndarray) -> tuple[np.ndarray, bool]:
        return self(image).rows, False

    def detect(self, frames: Iterable[np.ndarray]) -> Iterator[Found]:
        """Each core takes a frame of its own, while the caller decodes and tracks. A lone frame gets them all."""
        rest = iter(frames)
        first = list(islice(rest, 2))
        if len(first) < 2:
            yield from (self(frame, cores()) for frame in first)
            return
        workers = min(cores(), MOST_WORKERS if self._network.providers == [CPU] else 2)
        with ThreadPoolExecutor(workers) as pool:
            submitted = (pool.submit(self, frame) for frame in chain(first, rest))
            waiting = deque(islice(submitted, workers))
            while waiting:
                waiting.extend(islice(submitted, 1))
                yield waiting.popleft().result()


class KeptTeacher:
    """The teacher's copy. Its graph gives (Q, 6) rows, with class -1 for other objects, and whether it is near full."""

    def __init__(self, model: StoredModel, chosen: tuple[str, ...], providers: list[Any]) -> None:
        assert model.teacher is not None
        self.stored, self._renumbered = model.teacher, _renumbering(model.teacher.classes, chosen)
        self.classes = self._renumbered[self._renumbered >= 0]
        self._network = OnnxNetwork(self.stored.network, f"The teacher of {model.origin}", TEACHER_VALUES, providers)
        shapes = self._network.output_shapes((1, 3, self.stored.height, self.stored.width))
        if [shape[1:] for shape in shapes] != [(6,), ()] or shapes[0][0] > MOST_QUERIES or shapes[1]:
            raise self._network.refusal("it does not give boxes")

    def __call__(self, frame: np.ndarray) -> np.ndarray:
        return detect_in_tiles(self.glance, frame, TILE_DEPTH)

    def glance(self, image: np.ndarray) -> tuple[np.ndarray, bool]:
        size, (width, height) = np.array(image.shape[1::-1]), (self.stored.width, self.stored.height)
        fitted = at_short_side(image, size.min() * min(width / size[0], height / size[1]))[:height, :width]
        rows, crowded = self._network(planes_of(fitted, height, width), cores())
        rows = rows[np.isin(rows[:, 5], range(len(self._renumbered)))].astype(float)
        boxes = (rows[:, :4] * np.tile(size / fitted.shape[1::-1], 2)).clip(0, np.tile(size, 2))
        rows = np.c_[boxes, rows[:, 4], self._renumbered[rows[:, 5].astype(int)]]
        return rows[is_proper(boxes) & (rows[:, 5] >= 0)], bool(crowded)


def adapted_detector(model: StoredModel, classes: Iterable[str] | None = None, device: str | None = None) -> Detector:
    """The model's detector, for these classes in this order."""
    names, providers = tuple(classes or model.classes), providers_for(device)
    chosen = tuple(model.classes[index] for index in class_indices(names, model.classes, "the model"))
    detector: Detector
    detector = student = StudentDetector(model, chosen, providers)
    if model.teacher and set(model.teacher.classes) & set(chosen):
        teacher = KeptTeacher(model, chosen, providers)
        detector = KeyFrameDetector(student, teacher, teacher.classes, model.teacher.period)
    detector.class_names = names
    return detector
