"""Opening whatever `--model` names."""

from collections.abc import Iterable
from pathlib import Path

from utopia.detection.detector import MODEL_FILE, Detector
from utopia.errors import UtopiaError
from utopia.tracking.learned.model import CONFIG_FILE, DEFAULT_FOLDER


def has_motion_model(model: str | Path | None) -> bool:
    """Whether `--model` names a folder that `utopia adapt` wrote."""
    return model is not None and Path(model, CONFIG_FILE).is_file()


def motion_folder(model: str | Path | None) -> Path:
    """The motion model that goes with a detector: the one in its folder, or the default."""
    return Path(model) if model is not None and has_motion_model(model) else DEFAULT_FOLDER


def check_model_folder(out: Path) -> None:
    """A model is written only to a new or empty folder, or over an earlier model."""
    if out.is_file() or (out.is_dir() and any(out.iterdir()) and not has_motion_model(out)):
        raise UtopiaError(f"{out} already holds something that is not a model. Choose another --out.")


def is_trained_detector(model: str | Path | None) -> bool:
    """Whether `--model` is a detector of this product: a model folder, a checkpoint or a work folder."""
    if model is None:
        return False
    path = Path(model)
    return path.is_file() or path.suffix == ".pth" or any((path / n).exists() for n in (MODEL_FILE, "last_checkpoint"))


def open_detector(model: str | Path | None, class_names: Iterable[str] | None) -> Detector:
    """A detector of ours, or a Hugging Face name or folder. With a motion model alone, it is the default detector."""
    if model is not None and is_trained_detector(model):
        from utopia.detection.trained import load_detector

        return load_detector(model, class_names)

    from utopia.detection.hugging_face import DEFAULT_DETECTOR, PretrainedDetector

    return PretrainedDetector(DEFAULT_DETECTOR if model is None or has_motion_model(model) else model, class_names)
