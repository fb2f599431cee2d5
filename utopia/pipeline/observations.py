"""The pipeline's first half: from frames to what a tracker sees, by a detector or from files."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from utopia.detection.detector import Detector
from utopia.errors import UtopiaError
from utopia.formats.camera_files import read_camera
from utopia.formats.frame import Frame
from utopia.formats.labelled_video import Sequence
from utopia.formats.spool import SpooledDetections
from utopia.rows import Rows
from utopia.tracking.clip import Clip
from utopia.tracking.inputs import moving_objects

# From (N, 6) detections to the (N,) mask of those to track.
Keep = Callable[[np.ndarray], np.ndarray]
# What the stages keep from one frame for the next. Empty, it begins a video; handed in again, it goes on with one.
Memory = dict[str, Any]


class Observation(NamedTuple):
    """One frame: its number, time in seconds and (N, 6) detections; where known, its (2, 3) camera motion and image.

    What a detector found has (N, D) embeddings too; see `appearance_of`.
    """

    number: int
    time: float
    detections: np.ndarray
    camera: np.ndarray | None = None
    image: np.ndarray | None = None
    embeddings: np.ndarray | None = None


def observe(
    sequence: Sequence,
    found: Rows | SpooledDetections | Detector,
    camera_file: Path | None = None,
    need_images: bool = False,
    *,
    keep: Keep | None = None,
    start: int | None = None,
    memory: Memory | None = None,
) -> Iterator[Observation]:
    """Stream a sequence. Without `camera_file`, the camera's motion is estimated if there are frames.

    The camera file is read at once, so that its faults show before any work.

    Args:
        start, memory: To go on with earlier work: the first frame, and the memory as the one before left it.
    """
    cameras = None if camera_file is None else read_camera(camera_file, sequence.numbers)
    start, memory = sequence.first if start is None else start, {} if memory is None else memory
    if start > sequence.last:
        sequence.refuse_lost_frames()
        return iter(())
    if not isinstance(found, Rows | SpooledDetections):
        observations = _with_colours(detected(sequence.timed_frames(start), found, memory=memory))
    else:
        read = need_images or (cameras is None and sequence.has_frames)
        numbers = range(start, sequence.last + 1)
        moments = sequence.timed_frames(start) if read else ((n, sequence.time_of(n), None) for n in numbers)
        observations = (
            Observation(number, time, found.at(number).detections(), None, image) for number, time, image in moments
        )
    if cameras is not None:
        observations = (each._replace(camera=cameras[each.number - sequence.first]) for each in observations)
    elif sequence.has_frames:
        observations = _with_estimated_camera(observations, memory)
    return _kept(observations, keep)


def observe_frames(
    frames: Iterable[Frame],
    found: Rows | Detector,
    read_ahead: bool = True,
    *,
    keep: Keep | None = None,
    memory: Memory | None = None,
) -> Iterator[Observation]:
    """As `observe`, for any frames. Without `read_ahead`, a frame is taken only once the one before is done with."""
    memory = {} if memory is None else memory
    observations: Iterator[Observation]
    if isinstance(found, Rows):
        observations = (Observation(n, time, found.at(n).detections(), None, image) for n, time, image in frames)
    else:
        observations = _with_colours(detected(frames, found, read_ahead, memory))
    return _kept(_with_estimated_camera(observations, memory), keep)


def detected(
    frames: Iterable[Frame], detector: Detector, read_ahead: bool = True, memory: Memory | None = None
) -> Iterator[Observation]:
    """The detector's own boxes and embeddings. All frames before a faulty one come out before its error does."""
    if hasattr(detector, "memory"):
        detector.memory = {} if memory is None else memory.setdefault("detector", {})
    # `itertools.tee` would hold on to some 50 frames.
    waiting: deque[Frame] = deque()
    faults: list[UtopiaError] = []

    def images() -> Iterator[np.ndarray]:
        try:
            for frame in frames:
                waiting.append(frame)
                yield frame.image
        except UtopiaError as fault:
            faults.append(fault)

    for batch in [images()] if read_ahead else ([image] for image in images()):
        for rows, embeddings in detector.detect(batch):
            number, time, image = waiting.popleft()
            yield Observation(number, time, rows, None, image, embeddings)
    if faults:
        raise faults[0]


def _with_colours(observations: Iterable[Observation]) -> Iterator[Observation]:
    from utopia.tracking.colours import appearance_of

    for each in observations:
        assert each.image is not None
        yield each._replace(embeddings=appearance_of(each.image, each.detections, each.embeddings))


def _with_estimated_camera(observations: Iterable[Observation], memory: Memory) -> Iterator[Observation]:
    # OpenCV is slow to import, and many sources have no frames.
    from utopia.tracking.camera import CameraEstimator

    estimator = memory.setdefault("camera", CameraEstimator())
    for each in observations:
        assert each.image is not None
        yield each._replace(camera=estimator.update(each.image, moving_objects(each.detections)))


def _kept(observations: Iterator[Observation], keep: Keep | None) -> Iterator[Observation]:
    def kept(each: Observation, mask: np.ndarray) -> Observation:
        embeddings = None if each.embeddings is None else each.embeddings[mask]
        return each._replace(detections=each.detections[mask], embeddings=embeddings)

    return observations if keep is None else (kept(each, keep(each.detections)) for each in observations)


def lightened(each: Observation) -> Observation:
    """Without the image, and with the embeddings in half precision."""
    embeddings = None if each.embeddings is None else each.embeddings.astype(np.float16, copy=False)
    return each._replace(image=None, embeddings=embeddings)


def gathered(observations: Iterable[Observation], fps: float) -> Clip:
    """All frames at once, `lightened`."""
    seen = list(map(lightened, observations))
    cameras = [each.camera for each in seen if each.camera is not None]
    embeddings = [each.embeddings for each in seen if each.embeddings is not None]
    detections, times = [each.detections for each in seen], np.array([each.time for each in seen])
    return Clip(detections, np.array(cameras) if cameras else None, fps, embeddings or None, times)
