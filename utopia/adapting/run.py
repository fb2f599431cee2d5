"""A whole run of `utopia adapt` on video: label, train, choose, learn the motion, and write the model."""

import hashlib
import itertools
import time
from collections.abc import Callable
from pathlib import Path

from utopia.adapting.candidates import Candidate, Candidates
from utopia.adapting.corrections import correction_files, read_corrections
from utopia.adapting.examples import Examples
from utopia.adapting.motion import TooFewTracks, learn_motion
from utopia.adapting.progress import RunProgress
from utopia.adapting.report import REPORT_FILE, Outcome, render_report
from utopia.adapting.student import student_config, train_student
from utopia.adapting.teacher_pass import run_teacher
from utopia.adapting.timeline import BLOCKS, Timeline
from utopia.adapting.workspace import NothingToResume, Workspace, open_workspace
from utopia.detection.detector import Detector
from utopia.detection.open_model import check_model_folder, has_motion_model, open_model
from utopia.detection.saved import SavedDetector
from utopia.detection.trained import TrainedDetector, load_detector
from utopia.errors import UtopiaError
from utopia.formats.atomic import atomic_path
from utopia.formats.labelled_video import Sequence
from utopia.pipeline.observations import gathered, observe
from utopia.tracking.clip import Clip
from utopia.tracking.learned.model import MotionModel

FEWEST_FRAMES = BLOCKS
# Shares of the budget by which the chosen model has tracked some video, and by which its motion is learnt.
TRACKED_BY, MOTION_BY = 0.955, 0.98
FEWEST_TRACKED_FRAMES, MOST_TRACKED_FRAMES = 5, 5000
# A motion model that learns from a few hundred frames, which the detector knows by heart, gets worse.
FEWEST_MOTION_FRAMES = 1500
# Below this agreement with its teacher, a new model is of no use, and is not written.
USELESS_AGREEMENT = 0.25


def adapt_to_video(
    sequences: list[Sequence],
    out: Path,
    model: str | None = None,
    class_names: list[str] | None = None,
    minutes: float = 10,
    labels: Path | None = None,
    started: float | None = None,
    inspect: Callable[[list[Candidate]], None] | None = None,
) -> str:
    """Write a model for these videos to the folder ``out``, and return a few sentences on how it went.

    Args:
        model: the teacher. If this product trained it, the student starts from it too.
        labels: a folder of corrected frames, in CVAT's layout.
        started: the ``time.monotonic()`` from which the minutes count.
        inspect: is shown the checkpoints before they are deleted.
    """
    started, timeline = started or time.monotonic(), Timeline(sequences)
    _check_video(timeline)
    check_model_folder(out)
    files: list[Path | None] = correction_files(labels, sequences) if labels else [None] * len(sequences)
    opened = open_model(model, class_names)
    teacher, motion = opened.detector, opened.name.motion
    start = SavedDetector.load(Path(opened.name.detector)) if opened.name.is_ours else None
    classes = teacher.class_names
    corrections = [read_corrections(file, sequence, classes) for file, sequence in zip(files, sequences, strict=True)]

    # A model that is replaced in place goes by its name, so that a run cut short while writing it can finish.
    in_place = model is not None and Path(model).resolve() == out.resolve()
    inputs = _fingerprint(sequences, "in place" if in_place else model, None if in_place else start, classes, files)
    with open_workspace(out, inputs, 60 * minutes, started) as workspace, RunProgress(workspace) as progress:
        progress.say(
            f"Going on from {workspace.spent:.0f} s." if workspace.resumed else "The detector is labelling frames."
        )
        examples = Examples(timeline, run_teacher(workspace, timeline, teacher, progress, bool(labels)), corrections)
        candidates = Candidates(workspace, examples.frames_to_judge())
        # Judged on its own boxes, the starting model would beat any that has learnt from corrections.
        if start and not candidates.all() and (not labels or examples.corrected_to_judge):
            candidates.add(0, start, TrainedDetector(start.build(), start.classes, start.short_side, 1, classes))
        progress.say(f"Training on {len(examples.boxes()):,} boxes.")
        train_student(student_config(workspace, examples, classes, start), workspace, examples, candidates, progress)
        best = candidates.best()
        if inspect:
            inspect(candidates.all())
        if candidates.all()[0].step and best.signals.agreement < USELESS_AGREEMENT:
            raise NothingToResume(
                f"Adapting did not help: the new model agrees with its labels on {best.signals.agreement:.0%} of "
                "the boxes, so it was not written. Give more --minutes or more video."
            )

        progress.say("Tracking with the best checkpoint.")
        detector = load_detector(best.folder, classes)
        clips, speed = _track(workspace, timeline, detector)
        moved = best.step > 0 and _learn_motion(workspace, clips, motion)
        motion_model = MotionModel.load(workspace.folder / "motion" if moved else motion)
        outcome = Outcome(examples, candidates, detector, clips, motion_model, moved, speed, workspace)
        _publish(out, SavedDetector.load(best.folder), motion_model, render_report(outcome))
    return outcome.verdict


def _check_video(timeline: Timeline) -> None:
    if bare := [sequence.path for sequence in timeline.sequences if not sequence.has_frames]:
        raise UtopiaError(f"{bare[0]} has no frames to learn from. Add its images, or give --detections.")
    if len(timeline) < FEWEST_FRAMES:
        raise UtopiaError(
            f"There are {len(timeline)} frames, and adapting needs {FEWEST_FRAMES} or more. "
            "Give a longer video, or use `utopia track`, which needs no adapting."
        )


def _fingerprint(
    sequences: list[Sequence],
    model: str | None,
    start: SavedDetector | None,
    classes: tuple[str, ...],
    files: list[Path | None],
) -> str:
    """All that an unfinished run's files depend on. The minutes are not among them, so more can be given."""
    digest = hashlib.sha256(ascii((None if start else model, classes)).encode())
    for sequence, file in zip(sequences, files, strict=True):
        digest.update(ascii((sequence.first, sequence.last, sequence.length, sequence.fps)).encode())
        digest.update(sequence.read_frame(sequence.first).tobytes() + (file.read_bytes() if file else b""))
    for _, weight in sorted(start.weights.items()) if start else ():
        digest.update(weight.float().contiguous().numpy().tobytes())
    return digest.hexdigest()


def _track(workspace: Workspace, timeline: Timeline, detector: Detector) -> tuple[list[Clip], float]:
    """What the detector finds in as much video as there is time for, and the frames that it took a second."""
    clips: list[Clip] = []
    began, counter = time.perf_counter(), itertools.count()

    def has_time(_: object = None) -> bool:
        count = next(counter)
        return count < FEWEST_TRACKED_FRAMES or (count < MOST_TRACKED_FRAMES and workspace.share < TRACKED_BY)

    for stretch in itertools.takewhile(has_time, timeline.stretches()):
        clips.append(gathered(itertools.takewhile(has_time, observe(stretch, detector)), stretch.fps))
    clips = [clip for clip in clips if clip.detections]
    return clips, sum(len(clip.detections) for clip in clips) / (time.perf_counter() - began)


def _learn_motion(workspace: Workspace, clips: list[Clip], start: Path) -> bool:
    """Whether there was enough time and motion to write ``motion`` in the workspace."""
    deadline, frames = workspace.deadline(MOTION_BY), sum(len(clip.detections) for clip in clips)
    if (minutes := (deadline - time.monotonic()) / 60) <= 0 or frames < FEWEST_MOTION_FRAMES:
        return False
    try:
        learn_motion(clips, start, workspace.folder / "motion", minutes, deadline)
    except TooFewTracks:
        return False
    return True


def _publish(out: Path, detector: SavedDetector, motion: MotionModel, report: str) -> None:
    """A new folder appears whole. In an earlier model's, each part is replaced whole and other files stay."""

    def fill(folder: Path) -> None:
        with atomic_path(folder / REPORT_FILE) as partial:
            partial.write_text(report, encoding="utf-8", errors="replace")
            detector.save(folder)
            motion.save(folder)

    check_model_folder(out)
    if has_motion_model(out):
        fill(out)
    else:
        with atomic_path(out) as partial:
            fill(partial)
