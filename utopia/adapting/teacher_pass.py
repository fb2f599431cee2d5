"""The first stage: the teacher looks at as many frames as its share of the time allows."""

import itertools
import time
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import safetensors.numpy

from utopia.adapting.progress import RunProgress
from utopia.adapting.pseudo_labels import LIKELY_SCORE, TeacherViews, look_twice
from utopia.adapting.timeline import Place, Timeline
from utopia.adapting.workspace import NothingToResume, Workspace
from utopia.detection.detector import Detector
from utopia.errors import UtopiaError
from utopia.formats.atomic import atomic_path
from utopia.formats.images import read_image, write_jpeg
from utopia.kernels.threads import map_on_cores

# The teacher stops at the first share of the budget, or at the second if it has too few frames by then.
TEACHER_SHARE, LAST_CHANCE_SHARE = 0.45, 0.65
FEWEST_FRAMES, MOST_FRAMES = 6, 600
EMPTY_FRAMES_TO_GIVE_UP = 16


@dataclass(frozen=True)
class TeacherFrame:
    """A frame that the teacher has seen. Its picture is kept, since reading a video out of order is slow."""

    place: Place
    views: TeacherViews
    file: Path

    def image(self) -> np.ndarray:
        return read_image(self.file)


def run_teacher(
    workspace: Workspace, timeline: Timeline, teacher: Detector, progress: RunProgress, has_labels: bool
) -> list[TeacherFrame]:
    """The frames of earlier sittings, and more unless this stage is over."""
    frames: list[TeacherFrame] = []
    passes, began = list[None](), time.perf_counter()

    def glance(image: np.ndarray) -> tuple[np.ndarray, bool]:
        passes.append(None)
        return teacher.glance(image)

    def has_time(job: tuple[int, Place]) -> bool:
        last_share = TEACHER_SHARE if job[0] >= FEWEST_FRAMES else LAST_CHANCE_SHARE
        return workspace.share < last_share or _files(workspace, job[0])[1].exists()

    def look(job: tuple[int, Place]) -> TeacherFrame:
        (picture, record), place = _files(workspace, job[0]), job[1]
        if not record.exists():
            image = timeline.sequences[place.video].read_frame(place.number)
            views = {name: np.ascontiguousarray(rows) for name, rows in look_twice(glance, image)._asdict().items()}
            with atomic_path(record) as record_file, atomic_path(picture) as picture_file:
                write_jpeg(picture_file, image)
                record_file.write_bytes(safetensors.numpy.save(views))
        return TeacherFrame(place, TeacherViews(**safetensors.numpy.load(record.read_bytes())), picture)

    jobs = enumerate(itertools.islice(timeline.places(), workspace.notes.get("teacher_frames", MOST_FRAMES)))
    # Closing waits for the workers, who must not write into a folder that is being removed.
    with closing(map_on_cores(look, itertools.takewhile(has_time, jobs), teacher.device)) as looked:
        for frame in looked:
            frames.append(frame)
            if passes:
                workspace.notes["teacher_seconds"] = (time.perf_counter() - began) / len(passes)
                workspace.save()
            progress.tick()
            if len(frames) == EMPTY_FRAMES_TO_GIVE_UP and not (has_labels or any(map(_shows_objects, frames))):
                raise too_few_objects(0, len(frames))
    if len(frames) < FEWEST_FRAMES:
        raise UtopiaError(
            f"The detector had time for {len(frames)} frames, and adapting needs {FEWEST_FRAMES}. "
            "Repeat the command with more --minutes; it goes on from here."
        )
    workspace.notes["teacher_frames"] = len(frames)
    workspace.save()
    return frames


def too_few_objects(count: int, frames: int) -> NothingToResume:
    return NothingToResume(
        f"The detector found {count or 'none'} of these objects in {frames} frames from across the video, which is too "
        "few to learn from. Check --classes, pick a part that shows them with --frames, or give more --minutes."
    )


def _files(workspace: Workspace, index: int) -> tuple[Path, Path]:
    """A frame's picture, and its views, which are written last."""
    stem = workspace.folder / f"teacher/{index:04d}"
    return stem.with_suffix(".jpg"), stem.with_suffix(".safetensors")


def _shows_objects(frame: TeacherFrame) -> bool:
    return bool((frame.views.first[:, 4] >= LIKELY_SCORE).any())
