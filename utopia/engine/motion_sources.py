"""Finding the videos, detections, camera files and models that `utopia track` and `utopia adapt` are given."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from utopia.errors import UtopiaError
from utopia.formats.classes import class_indices
from utopia.formats.rows import Rows
from utopia.formats.sequence import refuse_repeated_names
from utopia.formats.sequences import Sequence, file_for, find_sequences
from utopia.formats.tables import read_detections
from utopia.tracking.motion_model import CONFIG_FILE
from utopia.tracking.observations import Detect

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Source:
    """A sequence, with its file of detections and its file of camera motion if it has them."""

    sequence: Sequence
    detection_file: Path | None
    camera_file: Path | None

    def detections(self, class_names: list[str] | None = None) -> Rows:
        """The rows of its file of detections, whose classes `class_names` must cover."""
        assert self.detection_file is not None
        rows = read_detections(self.detection_file, self.sequence.length)
        if class_names and (highest := rows.classes.max(initial=0) + 1) > len(class_names):
            raise UtopiaError(
                f"{self.detection_file} reaches class {highest}, but --classes names {len(class_names)}. "
                "With --detections, name every class of column 8, in order."
            )
        return rows


def open_sources(
    paths: Iterable[Path],
    detections: Path | None,
    camera: Path | None,
    frames: tuple[int | None, int | None] = (None, None),
    fps: float | None = None,
    half: str | None = None,
) -> list[Source]:
    """Open each path's sequences. `detections` and `camera` are a file, or a folder of `<sequence>.txt`."""
    sequences = [sequence.cut(*frames) for path in paths for sequence in find_sequences(path, fps=fps)]
    sequences = [sequence.half(half) if half else sequence for sequence in sequences]
    refuse_repeated_names(sequences)
    for sequence in sequences:
        if sequence.fps_is_assumed:
            logger.warning(
                f"{sequence.name} states no frame rate, so {sequence.fps:g} a second is assumed. Set it with --fps."
            )
    return sources_of(sequences, detections, camera)


def sources_of(sequences: list[Sequence], detections: Path | None, camera: Path | None) -> list[Source]:
    """Find each sequence's files."""

    def file_of(sequence: Sequence, place: Path | None) -> Path | None:
        if place is None or place.is_dir():
            return place and file_for(sequence, place)
        if not place.exists():
            raise UtopiaError(f"{place} does not exist. Check the path.")
        if len(sequences) > 1:
            raise UtopiaError(f"{place} is one file, for {len(sequences)} sequences. Give a folder of <sequence>.txt.")
        return place

    return [Source(sequence, file_of(sequence, detections), file_of(sequence, camera)) for sequence in sequences]


def is_motion_model(model: str | None) -> bool:
    """Whether `--model` names a folder that `utopia adapt --detections` wrote."""
    return model is not None and Path(model, CONFIG_FILE).is_file()


def open_detector(model: str | None, class_names: list[str] | None) -> tuple[Detect, tuple[str, ...]]:
    """A detector and its classes: a checkpoint or work folder of ours, or a Hugging Face name or folder."""
    if model is None or not (
        Path(model).is_file() or model.endswith(".pth") or Path(model, "last_checkpoint").exists()
    ):
        from utopia.detection.pretrained import DEFAULT_DETECTOR, PretrainedDetector

        pretrained = PretrainedDetector(model or DEFAULT_DETECTOR, class_names)
        return lambda frames: map(pretrained, frames), pretrained.class_names

    from utopia.engine.inference import load_detector

    trained = load_detector(model)
    names = tuple(class_names or trained.class_names)
    renumbered = np.full(len(trained.class_names), -1)
    renumbered[class_indices(names, trained.class_names, model)] = range(len(names))

    def detect(frames: Iterable[np.ndarray]) -> Iterable[np.ndarray]:
        for rows, _ in trained.detect(frames):
            rows = np.c_[rows[:, :5], renumbered[rows[:, 5].astype(int)]]
            yield rows[rows[:, 5] >= 0]

    return detect, names
