"""A sequence as the tracker sees it: each frame's detections and camera motion, from files or from the pictures."""

import itertools
from collections import deque
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from utopia.detection.detector import Detector
from utopia.formats.camera_files import read_camera
from utopia.formats.labelled_video import Sequence
from utopia.formats.spool import SpooledDetections
from utopia.rows import Rows
from utopia.tracking.clip import Clip
from utopia.tracking.inputs import moving_objects


class Observation(NamedTuple):
    """One frame: its number, (N, 6) detections, and where known its (2, 3) camera motion and image.

    What a detector found has embeddings too; see `appearance_of`.
    """

    number: int
    detections: np.ndarray
    camera: np.ndarray | None
    image: np.ndarray | None
    embeddings: np.ndarray | None = None


def observe(
    sequence: Sequence,
    detections: Rows | SpooledDetections | Detector,
    camera_file: Path | None = None,
    need_images: bool = False,
) -> Iterator[Observation]:
    """Stream a sequence. Without `camera_file`, the camera's motion is estimated if there are frames.

    The camera file is read at once, so that its faults show before any work.
    """
    cameras = None if camera_file is None else read_camera(camera_file, sequence.numbers)
    if not isinstance(detections, Rows | SpooledDetections):
        observations = _detected(sequence.frames(), detections)
    else:
        read = need_images or (cameras is None and sequence.has_frames)
        pictures = sequence.frames() if read else zip(sequence.numbers, itertools.repeat(None))
        observations = (
            Observation(number, detections.at(number).detections(), None, image) for number, image in pictures
        )
    if cameras is not None:
        return (each._replace(camera=cameras[each.number - sequence.first]) for each in observations)
    return _with_estimated_camera(observations) if sequence.has_frames else observations


def _detected(frames: Iterator[tuple[int, np.ndarray]], detector: Detector) -> Iterator[Observation]:
    from utopia.tracking.colours import appearance_of

    # A detector may read a batch ahead. `itertools.tee` would hold on to some 50 frames.
    waiting: deque[tuple[int, np.ndarray]] = deque()

    def images() -> Iterator[np.ndarray]:
        for frame in frames:
            waiting.append(frame)
            yield frame[1]

    for rows, embeddings in detector.detect(images()):
        number, image = waiting.popleft()
        yield Observation(number, rows, None, image, appearance_of(image, rows, embeddings))


def _with_estimated_camera(observations: Iterable[Observation]) -> Iterator[Observation]:
    from utopia.tracking.camera import CameraEstimator

    estimator = CameraEstimator()
    for each in observations:
        assert each.image is not None
        yield each._replace(camera=estimator.update(each.image, moving_objects(each.detections)))


def gathered(observations: Iterable[Observation], fps: float) -> Clip:
    """All frames at once, without their images, and with their embeddings in half precision."""
    seen = [
        each._replace(image=None, embeddings=None if each.embeddings is None else each.embeddings.astype(np.float16))
        for each in observations
    ]
    cameras = [each.camera for each in seen if each.camera is not None]
    embeddings = [each.embeddings for each in seen if each.embeddings is not None]
    return Clip([each.detections for each in seen], np.array(cameras) if cameras else None, fps, embeddings or None)
