"""The first stage: the teacher looks at as many frames as its share of the time allows."""

import itertools
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import safetensors.numpy

from utopia.adapting.progress import RunProgress
from utopia.adapting.teaching import LIKELY_SCORE, TeacherViews, look_twice
from utopia.adapting.timeline import Place, Timeline
from utopia.adapting.workspace import NothingToResume, Workspace
from utopia.detection.detector import Detector
from utopia.errors import UtopiaError
from utopia.formats.atomic import atomic_path
from utopia.formats.images import read_image, write_jpeg

# The teacher stops at the first share of the budget, or at the second if it has too few frames by then.
TEACHING_SHARE, LAST_CHANCE_SHARE = 0.33, 0.6
FEWEST_FRAMES, MOST_FRAMES = 6, 600
EMPTY_FRAMES_TO_GIVE_UP = 16


@dataclass(frozen=True)
class TaughtFrame:
    """A frame that the teacher has seen. Its picture is kept, since reading a video out of order is slow."""

    place: Place
    views: TeacherViews
    file: Path

    def image(self) -> np.ndarray:
        return read_image(self.file)


def teach(
    workspace: Workspace, timeline: Timeline, teacher: Callable[[], Detector], progress: RunProgress
) -> list[TaughtFrame]:
    """The frames of earlier sittings, and more unless this stage is over. ``teacher`` loads it if it is needed."""
    frames: list[TaughtFrame] = []
    for index, place in enumerate(itertools.islice(timeline.places(), workspace.notes.get("taught", MOST_FRAMES))):
        picture = workspace.folder / f"taught/{index:04d}.jpg"
        record = picture.with_suffix(".safetensors")
        if not record.exists():
            if workspace.share > (TEACHING_SHARE if len(frames) >= FEWEST_FRAMES else LAST_CHANCE_SHARE):
                break
            _look(workspace, teacher(), timeline.sequences[place.video].read_frame(place.number), picture, record)
            progress.tick()
        frames.append(TaughtFrame(place, TeacherViews(**safetensors.numpy.load(record.read_bytes())), picture))
        if len(frames) == EMPTY_FRAMES_TO_GIVE_UP and not any(
            (each.views.first[:, 4] >= LIKELY_SCORE).any() for each in frames
        ):
            raise too_few_objects(0, len(frames))
    if len(frames) < FEWEST_FRAMES:
        raise UtopiaError(
            f"The detector had time for {len(frames)} frames, and adapting needs {FEWEST_FRAMES}. "
            "Repeat the command with more --minutes; it goes on from here."
        )
    workspace.notes["taught"] = len(frames)
    workspace.save()
    return frames


def too_few_objects(count: int, frames: int) -> NothingToResume:
    return NothingToResume(
        f"The detector found {count or 'none'} of these objects in {frames} frames from across the video, which is too "
        "few to learn from. Check --classes, pick a part that shows them with --frames, or give more --minutes."
    )


def _look(workspace: Workspace, teacher: Detector, image: np.ndarray, picture: Path, record: Path) -> None:
    started, passes = time.perf_counter(), 0

    def glance(part: np.ndarray) -> tuple[np.ndarray, bool]:
        nonlocal passes
        passes += 1
        return teacher.glance(part)

    views = look_twice(glance, image)
    workspace.notes["teacher_seconds"] = (time.perf_counter() - started) / passes
    workspace.save()
    with atomic_path(record) as record_file, atomic_path(picture) as picture_file:
        write_jpeg(picture_file, image)
        arrays = {name: np.ascontiguousarray(rows) for name, rows in views._asdict().items()}
        record_file.write_bytes(safetensors.numpy.save(arrays))
