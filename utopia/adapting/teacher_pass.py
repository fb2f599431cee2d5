"""The first stage: the teacher looks at as many frames as its share of the time allows."""

import itertools
import time
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import safetensors.numpy
import torch

from utopia.adapting.progress import RunProgress
from utopia.adapting.pseudo_labels import LIKELY_SCORE, TeacherViews, look_twice
from utopia.adapting.teacher import Teacher
from utopia.adapting.timeline import Place, Timeline
from utopia.adapting.workspace import NothingToResume, Workspace
from utopia.errors import UtopiaError
from utopia.formats.atomic import atomic_path
from utopia.formats.images import write_jpeg
from utopia.kernels.threads import map_on_cores

# The teacher stops at the first share of the budget, or at the second if it has too few frames by then.
TEACHER_SHARE, LAST_CHANCE_SHARE = 0.4, 0.65
FEWEST_FRAMES, MOST_FRAMES = 6, 600
# Judging gets its frames first, as a short run would otherwise have one or two.
FIRST_HELD_OUT, MOST_HELD_OUT = 8, 24
EMPTY_FRAMES_TO_GIVE_UP = 16


@dataclass(frozen=True)
class TeacherFrame:
    """A frame that the teacher has seen. Its picture is kept, since reading a video out of order is slow.

    ``judged`` is the teacher's own answer on a frame that is held out, and None on one to train on.
    """

    place: Place
    views: TeacherViews
    file: Path
    judged: np.ndarray | None


def _order(timeline: Timeline) -> list[tuple[Place, bool]]:
    """Frames from across the video, each with whether it is held out."""
    spread = list(itertools.islice(timeline.places(), 2 * MOST_FRAMES))
    held_out = list(filter(timeline.is_held_out, spread))[:MOST_HELD_OUT]
    training = list(itertools.filterfalse(timeline.is_held_out, spread))
    # One frame in three is held out at first, and one in ten after that.
    turns = [2 * min(at, FIRST_HELD_OUT) + 9 * max(at - FIRST_HELD_OUT, 0) for at in range(len(held_out))]
    jobs = sorted([*zip(turns, held_out, strict=True), *enumerate(training)], key=lambda job: job[0])
    return [(place, timeline.is_held_out(place)) for _, place in jobs[:MOST_FRAMES]]


def _save(file: Path, arrays: dict[str, np.ndarray]) -> None:
    with atomic_path(file) as partial:
        partial.write_bytes(safetensors.numpy.save({key: np.ascontiguousarray(each) for key, each in arrays.items()}))


def teachers_answers(
    workspace: Workspace, timeline: Timeline, teacher: Teacher, places: list[Place]
) -> list[np.ndarray]:
    """The (N, 6) rows by which the teacher is judged on each of these frames."""

    def answer(place: Place) -> np.ndarray:
        if not (record := workspace.file_of("answers", place, ".safetensors")).exists():
            _save(record, {"rows": teacher.unseen_view(timeline.read(place))})
        return safetensors.numpy.load(record.read_bytes())["rows"]

    with closing(map_on_cores(answer, places, torch.device(teacher.detector.device))) as answers:
        return list(answers)


def run_teacher(
    workspace: Workspace, timeline: Timeline, teacher: Teacher, progress: RunProgress, has_labels: bool
) -> list[TeacherFrame]:
    """The frames of earlier sittings, and more unless this stage is over."""
    frames: list[TeacherFrame] = []
    passes, began = list[None](), time.perf_counter()

    def glance(image: np.ndarray) -> tuple[np.ndarray, bool]:
        passes.append(None)
        return teacher.glance(image)

    def has_time(job: tuple[int, tuple[Place, bool]]) -> bool:
        last_share = TEACHER_SHARE if job[0] >= FEWEST_FRAMES else LAST_CHANCE_SHARE
        return workspace.share < last_share or workspace.file_of("teacher", job[1][0], ".safetensors").exists()

    def look(job: tuple[int, tuple[Place, bool]]) -> TeacherFrame:
        place, is_held_out = job[1]
        picture, record = (workspace.file_of("teacher", place, suffix) for suffix in (".jpg", ".safetensors"))
        if not record.exists():
            image = timeline.read(place)
            arrays = look_twice(glance, image)._asdict() | (
                {"judged": teacher.unseen_view(image)} if is_held_out else {}
            )
            with atomic_path(picture) as partial:
                write_jpeg(partial, image)
            _save(record, arrays)
        arrays = safetensors.numpy.load(record.read_bytes())
        return TeacherFrame(place, TeacherViews(arrays["first"], arrays["second"]), picture, arrays.get("judged"))

    jobs = itertools.takewhile(has_time, enumerate(_order(timeline)[: workspace.notes.get("teacher_frames")]))
    # Closing waits for the workers, who must not write into a folder that is being removed.
    with closing(map_on_cores(look, jobs, torch.device(teacher.detector.device))) as looked:
        for frame in looked:
            frames.append(frame)
            if passes:
                workspace.notes["teacher_seconds"] = (time.perf_counter() - began) / len(passes)
                workspace.save()
            progress.tick()
            if len(frames) == EMPTY_FRAMES_TO_GIVE_UP and not any(map(_shows_objects, frames)):
                break
    if len(frames) < FEWEST_FRAMES and not has_labels:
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
        "few to learn from. Check --classes, pick a part that shows them with --frames, or draw some with "
        "`utopia label` and give --labels."
    )


def _shows_objects(frame: TeacherFrame) -> bool:
    return bool((frame.views.first[:, 4] >= LIKELY_SCORE).any())
