"""The one place that reads a `--model`. Only the back end that it names brings in torch or mmdet."""

import hashlib
import os
from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path
from typing import Any, Self

from utopia.detection.detector import DEFAULT_DETECTOR, MODEL_FILE, Detector
from utopia.detection.folder import PART_NAME, StoredModel, holds_student, own_file
from utopia.errors import UtopiaError
from utopia.tracking.learned.model import CONFIG_FILE, DEFAULT_FOLDER, MotionModel
from utopia.tracking.scores import START_SCORE
from utopia.tracking.tracker import Tracker

MODEL_SUFFIXES = (".json", ".safetensors", ".onnx")


class Kind(Enum):
    """Where a model's detector comes from."""

    MODEL_FOLDER = auto()  # of `utopia adapt`
    CHECKPOINT = auto()  # or work folder, of tools/train.py
    HUGGING_FACE = auto()  # by name or folder


@dataclass(frozen=True)
class ModelName:
    """What a `--model` stands for, told without loading it.

    Attributes:
        detector: A path or a Hugging Face name. It is the default detector where only a motion model is named.
        motion: The folder of the motion model that goes with it.
    """

    kind: Kind
    detector: str
    motion: Path

    @classmethod
    def of(cls, model: str | os.PathLike[str] | None) -> Self:
        if model is None:
            return cls(Kind.HUGGING_FACE, DEFAULT_DETECTOR, DEFAULT_FOLDER)
        name, path = os.fspath(model), Path(model)
        motion = path if has_motion_model(path) else DEFAULT_FOLDER
        for file in path.glob("motion.*") if motion == path else ():
            own_file(path, file.name)
        if (path / MODEL_FILE).exists():
            return cls(Kind.MODEL_FOLDER, name, motion)
        if path.is_file() or path.suffix == ".pth" or (path / "last_checkpoint").exists():
            return cls(Kind.CHECKPOINT, name, motion)
        if any(PART_NAME.fullmatch(each.name) for each in path.glob("*-*")) and not (path / "config.json").exists():
            raise UtopiaError(f"The model {path} has lost its {MODEL_FILE}. Copy the whole folder again.")
        return cls(Kind.HUGGING_FACE, DEFAULT_DETECTOR if has_motion_model(path) else name, motion)

    @property
    def is_ours(self) -> bool:
        """Whether this product trained the detector."""
        return self.kind is not Kind.HUGGING_FACE

    def content(self) -> str:
        """Names the detector's files, wherever they lie. One from Hugging Face must have been opened."""
        path = Path(self.detector)
        if self.kind is Kind.CHECKPOINT:
            from utopia.models.checkpoints import resolve_checkpoint

            return digest_of([resolve_checkpoint(path)])
        if self.kind is Kind.MODEL_FOLDER:
            return digest_of([own_file(path, MODEL_FILE)])  # it names the other files by their content
        if path.is_dir():
            return digest_of(sorted(file for file in path.iterdir() if file.suffix in MODEL_SUFFIXES))
        from huggingface_hub import try_to_load_from_cache

        return str(try_to_load_from_cache(self.detector, "config.json"))  # its path names the revision


@dataclass(frozen=True)
class Model:
    """A detector, whose scores already carry its calibration, with the motion model that goes with it."""

    name: ModelName
    detector: Detector
    motion: MotionModel

    @property
    def class_names(self) -> tuple[str, ...]:
        return self.detector.class_names

    def tracker_settings(self, **settings: Any) -> dict[str, Any]:
        """The arguments of `Tracker` or `track_offline` that suit this model, under those given."""
        return {"model": self.motion} | with_start_score(self.detector, settings)

    def tracker(self, fps: float, **settings: Any) -> Tracker:
        return Tracker(fps, **self.tracker_settings(**settings))

    def fingerprint(self) -> str:
        """Differs between any two detectors that could give other boxes, wherever their files lie."""
        return ascii((self.name.content(), type(self.detector).__name__, str(self.detector.device), self.class_names))


def open_model(
    model: str | os.PathLike[str] | None, classes: Iterable[str] | None = None, device: str | None = None
) -> Model:
    """Load a model folder, a checkpoint, a work folder, or a Hugging Face detector by name or folder.

    Args:
        classes: The names to keep, in the order to number them. All by default.
        device: Such as "cpu" or "cuda:1". By default an accelerator if there is one.
    """
    name = ModelName.of(model)
    motion = MotionModel.load(name.motion)
    if name.is_ours:
        return Model(name, _trained_detector(Path(name.detector), classes, device), motion)

    from utopia.detection.hugging_face import PretrainedDetector

    return Model(name, PretrainedDetector(name.detector, classes, device), motion)


def _trained_detector(path: Path, classes: Iterable[str] | None, device: str | None) -> Detector:
    if holds_student(path):
        from utopia.detection.adapted import adapted_detector

        return adapted_detector(StoredModel.load(path), classes, device)

    from utopia.detection.trained import load_detector

    return load_detector(path, classes, device)


def with_start_score(detector: Detector, settings: dict[str, Any]) -> dict[str, Any]:
    """`Tracker`'s settings. Calibrated scores are taken as they stand, so an empty scene's clutter is not lifted."""
    if settings.get("start_score") is None and getattr(detector, "is_calibrated", True):
        return settings | {"start_score": START_SCORE}
    return settings


def digest_of(files: Iterable[Path]) -> str:
    """Names the files' content."""
    digest = hashlib.sha256()
    for path in files:
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


def has_motion_model(folder: Path) -> bool:
    """Whether `utopia adapt` wrote this folder."""
    return (folder / CONFIG_FILE).is_file()


def check_model_folder(out: Path) -> None:
    """A model is written only to a new or empty folder, or over an earlier model."""
    if out.is_file() or (out.is_dir() and any(out.iterdir()) and not has_motion_model(out)):
        raise UtopiaError(f"{out} already holds something that is not a model. Choose another --out.")
