"""Which classes a run learns, and which of them a teacher can label."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from torchvision.models.detection import FasterRCNN_ResNet50_FPN_Weights

from utopia.adapting.crops import Labelled
from utopia.adapting.judging import Tally, sure, with_margin
from utopia.adapting.onnx_export import export_teacher
from utopia.detection.adapted import TILE_DEPTH, KeptTeacher
from utopia.detection.detector import DEFAULT_DETECTOR, Detector
from utopia.detection.folder import StoredModel, StoredStudent, StoredTeacher, holds_student
from utopia.detection.hugging_face import PretrainedDetector, class_names_of
from utopia.detection.onnx_network import CPU
from utopia.detection.open_model import ModelName, open_model
from utopia.detection.tiling import detect_in_tiles
from utopia.errors import UtopiaError
from utopia.formats.classes import class_indices, find_class

COPY_AGREEMENT = 0.85


def known_classes(name: ModelName) -> tuple[str, ...]:
    """A model's class names. A Hugging Face detector's weights are not fetched for this."""
    if name.detector == DEFAULT_DETECTOR:
        # COCO's, so that a class that was drawn needs nothing of this detector.
        return tuple(each for each in FasterRCNN_ResNet50_FPN_Weights.COCO_V1.meta["categories"][1:] if each != "N/A")
    if name.is_ours and holds_student(Path(name.detector)):
        return StoredModel.load(Path(name.detector)).classes
    if name.is_ours:
        from utopia.detection.saved import SavedDetector

        return SavedDetector.load(Path(name.detector)).classes
    return class_names_of(name.detector)


def choose_classes(
    asked: Iterable[str] | None, drawn: tuple[str, ...], name: ModelName
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The classes to learn, and those of them that the model knows. Each is either drawn or known."""
    known = known_classes(name)
    if asked is None:
        own = known if name.is_ours else ()
        asked = (*own, *(each for each in drawn if find_class(each, own) is None))
    classes = tuple(asked)
    for each in classes:
        if find_class(each, drawn) is None:
            try:
                class_indices([each], known, name.detector)
            except UtopiaError as error:
                cause, _, choices = str(error).partition(" Choose from")
                raise UtopiaError(
                    f"{cause} To teach it, draw it on a frame or three with `utopia label SOURCE --out FOLDER "
                    f"--classes {each}`, and give --labels FOLDER. Or choose from{choices}"
                ) from None
    if drawn and all(find_class(each, drawn) is None for each in classes):
        raise UtopiaError(
            f"The labels show {', '.join(drawn)}, and none of --classes. Leave out one of the two options."
        )
    return classes, tuple(each for each in classes if find_class(each, known) is not None)


@dataclass(frozen=True)
class Teacher:
    """A detector whose rows are numbered by the run's classes, of which it knows the (C,) ``taught``."""

    detector: Detector
    taught: np.ndarray

    @classmethod
    def open(
        cls, model: str | None, classes: tuple[str, ...], taught: tuple[str, ...], device: str | None
    ) -> "Teacher":
        return cls(open_model(model, taught, device).detector, np.isin(classes, taught))

    def glance(self, image: np.ndarray) -> tuple[np.ndarray, bool]:
        rows, crowded = self.detector.glance(image)
        return np.c_[rows[:, :5], np.flatnonzero(self.taught)[rows[:, 5].astype(int)]], crowded

    def unseen_view(self, image: np.ndarray) -> np.ndarray:
        """What `utopia track` would find, on the view by which both sides are judged."""
        shifted, shift = with_margin(image)
        return detect_in_tiles(self.glance, shifted, TILE_DEPTH) - shift

    def copy(self, frame: np.ndarray, period: int, student: StoredStudent) -> StoredTeacher | None:
        """A Hugging Face detector as ONNX, if that can be written and then finds the same in this frame."""
        if not isinstance(self.detector, PretrainedDetector):
            return None
        try:
            stored = export_teacher(self.detector, frame, period)
            copy = KeptTeacher(StoredModel(stored.classes, student, stored), stored.classes, [CPU])
        except OSError:
            raise
        except Exception:  # torch, transformers and ONNX Runtime each refuse a network in errors of their own
            return None
        rows, count = self.detector.glance(frame)[0], len(stored.classes)
        wanted = Labelled(sure(rows)[:, :4], sure(rows)[:, 5].astype(int), np.ones(count, bool), doubtful=rows[:, :4])
        tally = Tally.of([copy.glance(frame)[0]], [wanted], count)
        return stored if (tally.false + tally.missed).sum() <= 1 or tally.agreement() >= COPY_AGREEMENT else None
