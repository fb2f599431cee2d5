"""A whole run of `utopia adapt` on video: label, train, judge, choose, and write the model."""

import hashlib
import itertools
import time
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from utopia.adapting.crops import Cropper, turns_freely
from utopia.adapting.examples import Examples, gather_examples
from utopia.adapting.judging import Judgement
from utopia.adapting.motion import TooFewTracks, learn_motion
from utopia.adapting.onnx_export import export_student
from utopia.adapting.progress import RunProgress
from utopia.adapting.report import REPORT_FILE, Outcome, check_report_path, render_reports
from utopia.adapting.sizing import choose_short_side
from utopia.adapting.teacher import Teacher, choose_classes
from utopia.adapting.timeline import BLOCKS, Timeline
from utopia.adapting.training import Lesson, first_network, train_student
from utopia.adapting.user_labels import UserLabels
from utopia.adapting.verdict import USELESS_AGREEMENT, Evidence, Kept, verdict_of
from utopia.adapting.workspace import NothingToResume, Workspace, open_workspace
from utopia.detection.adapted import adapted_detector
from utopia.detection.detector import Detector
from utopia.detection.devices import torch_device
from utopia.detection.folder import LONGEST_PERIOD, StoredModel, StoredTeacher, holds_student
from utopia.detection.open_model import ModelName, check_model_folder, has_motion_model
from utopia.detection.saved import SavedDetector
from utopia.errors import UtopiaError
from utopia.formats.atomic import atomic_path
from utopia.formats.labelled_video import Sequence
from utopia.pipeline.observations import gathered, observe
from utopia.tracking.clip import Clip
from utopia.tracking.learned.model import MotionModel

FEWEST_FRAMES = BLOCKS
# Training ends at this share of the budget, or sooner to leave these seconds and the time of so many teacher's passes.
TRAINED_BY, CLOSING_SECONDS, CLOSING_PASSES = 0.93, 16, 25
TRACKED_BY, MOTION_BY = 0.955, 0.98
# A short video is learnt before its time is up.
MOST_STEPS_A_FRAME = 40
# The focal loss makes the student's scores timid. This factor on their odds fits them to the tracker's thresholds.
STUDENT_ODDS = 2.0
KEY_FRAME_SECONDS = 0.1
FEWEST_TRACKED_FRAMES, MOST_TRACKED_FRAMES = 5, 5000
# A motion model that learns briefly, or from a few hundred frames that the detector knows by heart, gets worse.
FEWEST_MOTION_FRAMES, FEWEST_MOTION_MINUTES = 1500, 0.7


@dataclass(frozen=True)
class Request:
    """What the user asked for.

    Attributes:
        model: the teacher. If it is a model folder with a student, training starts from that too.
        labels: frames that the user labelled.
        fastest: write the student alone, even if it falls short.
        report: where to write the report that shows frames. By default beside the model.
    """

    out: Path
    model: str | None = None
    classes: list[str] | None = None
    minutes: float = 10
    labels: Path | None = None
    fastest: bool = False
    device: str | None = None
    report: Path | None = None

    @property
    def report_file(self) -> Path:
        return self.report or self.out.resolve().with_name(f"{self.out.resolve().name}-{REPORT_FILE}")


def adapt_to_video(sequences: list[Sequence], request: Request, started: float | None = None) -> str:
    """Write a model for these videos, and return a few sentences on how it went.

    Args:
        started: the ``time.monotonic()`` from which the minutes count.
    """
    started, timeline = started or time.monotonic(), Timeline(sequences)
    _check_video(timeline)
    check_model_folder(request.out)
    check_report_path(request.report_file)
    name, device = ModelName.of(request.model), torch_device(request.device)
    motion = MotionModel.load(name.motion)
    user = UserLabels.read(request.labels, sequences) if request.labels else None
    classes, taught = choose_classes(request.classes, user.drawn_classes if user else (), name)
    start = _starting_model(name)
    network = first_network(classes, start if isinstance(start, StoredModel) else None)
    # A folder's teacher goes wherever ONNX Runtime can run it, which need not be where torch trains.
    teacher_device = "cpu" if isinstance(start, StoredModel) and request.device else request.device
    teacher = Teacher.open(request.model, classes, taught, teacher_device) if taught else None

    inputs = _fingerprint(sequences, request, name, classes, user, bool(teacher or start))
    with (
        open_workspace(request.out, inputs, 60 * request.minutes, started) as workspace,
        RunProgress(workspace) as progress,
    ):
        if workspace.resumed:
            progress.say(f"Going on from {workspace.spent:.0f} s.")
        examples = gather_examples(workspace, timeline, classes, user, teacher, progress)
        lesson = _lesson(workspace, examples, teacher)
        progress.say(f"Training on {len(examples.boxes()):,} boxes.")
        network = train_student(network, isinstance(start, StoredModel), lesson, device, workspace, progress)

        progress.say("Judging the student.")
        model = StoredModel(classes, export_student(network, lesson.cropper.short_side, STUDENT_ODDS))
        student, known = adapted_detector(model, device="cpu"), np.isin(classes, taught)
        evidence = Evidence(
            *(
                Judgement.of(student, checks, timeline, chosen) if any(len(c.labels.boxes) for c in checks) else None
                for checks, chosen in ((examples.teachers_checks, examples.trusted), (examples.users_checks, known))
            )
        )
        kept, chosen = _choose(model, start, teacher, evidence, examples, request.fastest)
        clips, speed = _track(workspace, timeline, student)
        moved = kept is Kept.STUDENT and _learn_motion(workspace, clips, name.motion)
        motion = MotionModel.load(workspace.folder / "motion") if moved else motion
        period = chosen.teacher.period if isinstance(chosen, StoredModel) and chosen.teacher else 0
        verdict = verdict_of(evidence, classes, kept, period, request.fastest)
        outcome = Outcome(verdict, examples, lesson, evidence, student, clips, motion, moved, speed, workspace)
        _publish(request, chosen, motion, outcome)
    return verdict


def _check_video(timeline: Timeline) -> None:
    if bare := [sequence.path for sequence in timeline.sequences if not sequence.has_frames]:
        raise UtopiaError(f"{bare[0]} has no frames to learn from. Add its images, or give --detections.")
    for sequence in timeline.sequences:
        sequence.refuse_lost_frames()
    if len(timeline) < FEWEST_FRAMES:
        raise UtopiaError(
            f"There are {len(timeline)} frames, and adapting needs {FEWEST_FRAMES} or more. "
            "Give a longer video, or use `utopia track`, which needs no adapting."
        )


def _starting_model(name: ModelName) -> StoredModel | SavedDetector | None:
    if not name.is_ours:
        return None
    path = Path(name.detector)
    return StoredModel.load(path) if holds_student(path) else SavedDetector.load(path)


def _fingerprint(
    sequences: list[Sequence],
    request: Request,
    name: ModelName,
    classes: tuple[str, ...],
    user: UserLabels | None,
    has_teacher: bool,
) -> str:
    """All that an unfinished run's files depend on. The minutes are not among them, so more can be given."""
    # A model that is replaced in place goes by its name, so that a run cut short while writing it can finish.
    in_place = Path(name.detector).resolve() == request.out.resolve()
    digest = hashlib.sha256(ascii((in_place or (has_teacher and name.content()), classes)).encode())
    for sequence in sequences:
        digest.update(ascii((sequence.first, sequence.last, sequence.fps, sequence.fingerprint())).encode())
    for place, labels in user.frames(classes).items() if user else ():
        digest.update(
            b"".join(np.array(each).tobytes() for each in (place, labels.boxes, labels.classes, labels.regions))
        )
    return digest.hexdigest()


def _lesson(workspace: Workspace, examples: Examples, teacher: Teacher | None) -> Lesson:
    boxes, timeline = examples.boxes(), examples.timeline
    side = choose_short_side(boxes, max((each.size or (0, 0) for each in timeline.sequences), key=min))
    closing = CLOSING_SECONDS + CLOSING_PASSES * workspace.notes.get("teacher_seconds", 0)
    ends = min(TRAINED_BY * workspace.seconds, max(workspace.seconds - closing, 0.75 * workspace.seconds))
    steps = max(1, round(MOST_STEPS_A_FRAME * len(timeline)))
    return Lesson(Cropper(side, turns_freely(boxes)), examples.pools(workspace, side, teacher), ends, steps)


def _choose(
    model: StoredModel,
    start: StoredModel | SavedDetector | None,
    teacher: Teacher | None,
    evidence: Evidence,
    examples: Examples,
    fastest: bool,
) -> tuple[Kept, StoredModel | SavedDetector]:
    """The student, with as much of the teacher as it needs."""
    if teacher and evidence.falls_short:
        kept = start.teacher if isinstance(start, StoredModel) else None
        is_fast = isinstance(start, StoredModel) and not kept
        if start is None and not fastest:
            kept = _copy_of(teacher, examples, model)
        if kept and not fastest and set(kept.classes) <= set(model.classes):
            return Kept.BOTH, replace(model, teacher=kept)
        # The starting model knows nothing of the user's labels, so it must be the better on those too.
        stands_in = teacher.taught.all() and (not evidence.users or evidence.users.shortfall > 0)
        if start and stands_in and (is_fast or not fastest):
            return Kept.START, start
    if (evidence.held_out or evidence.users) and evidence.agreement < USELESS_AGREEMENT:
        raise NothingToResume(
            f"Adapting did not help: the student agrees with its labels on {evidence.agreement:.0%} of the boxes, "
            "so it was not written. Give more --minutes, more video or more labels."
        )
    return Kept.STUDENT, model


def _copy_of(teacher: Teacher, examples: Examples, model: StoredModel) -> StoredTeacher | None:
    frames, timeline = examples.taught or examples.drawn, examples.timeline
    fullest = max(frames, key=lambda place: len(frames[place].boxes))
    period = round(KEY_FRAME_SECONDS * min(each.fps for each in timeline.sequences))
    return teacher.copy(timeline.read(fullest), min(max(period, 1), LONGEST_PERIOD), model.student)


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
    if (minutes := (deadline - time.monotonic()) / 60) < FEWEST_MOTION_MINUTES or frames < FEWEST_MOTION_FRAMES:
        return False
    try:
        learn_motion(clips, start, workspace.folder / "motion", minutes, deadline)
    except TooFewTracks:
        return False
    return True


def _publish(request: Request, detector: StoredModel | SavedDetector, motion: MotionModel, outcome: Outcome) -> None:
    """A new folder appears whole. In an earlier model's, each part is replaced whole and other files stay."""
    out, pages = request.out, render_reports(outcome)

    def fill(folder: Path) -> None:
        with atomic_path(folder / REPORT_FILE) as partial:
            partial.write_text(pages[0], encoding="utf-8", errors="replace")
            detector.save(folder)
            motion.save(folder)

    check_model_folder(out)
    if has_motion_model(out):
        fill(out)
    else:
        with atomic_path(out) as partial:
            fill(partial)
    with atomic_path(request.report_file) as partial:
        partial.write_text(pages[1], encoding="utf-8", errors="replace")
