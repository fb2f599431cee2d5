"""The HTML page that shows what a run did. It has no scripts, and its pictures are inside it."""

import base64
import io
import itertools
from dataclasses import dataclass
from pathlib import Path

import cv2
import jinja2
import numpy as np
from matplotlib.figure import Figure

from utopia.adapting.crops import Labelled
from utopia.adapting.examples import Examples, evenly
from utopia.adapting.judging import sure, unmatched
from utopia.adapting.pseudo_labels import mirrored
from utopia.adapting.timeline import Place
from utopia.adapting.training import Lesson
from utopia.adapting.verdict import Evidence
from utopia.adapting.workspace import Workspace
from utopia.detection.detector import Detector
from utopia.formats.outputs import Kind, check_output
from utopia.formats.panels import with_boxes
from utopia.rows import Rows
from utopia.tracking.clip import Clip
from utopia.tracking.learned.model import MotionModel
from utopia.tracking.offline.passes import steps
from utopia.tracking.tracker import Tracker

REPORT_FILE = "report.html"
SIGNATURE = b'<meta name="generator" content="UTOPIA">'
PICTURES, PICTURE_SIDE, UNLABELLED_FRAMES = 4, 480, 12
Pair = tuple[Place, np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Outcome:
    """A finished run. The ``student`` found the ``clips`` at ``speed`` frames a second."""

    verdict: str
    examples: Examples
    lesson: Lesson
    evidence: Evidence
    student: Detector
    clips: list[Clip]
    motion: MotionModel
    learnt_motion: bool
    speed: float
    workspace: Workspace


def check_report_path(path: Path) -> None:
    def is_ours(file: Path) -> bool:
        with file.open("rb") as page:
            return SIGNATURE in page.read(1024)

    check_output(path, Kind("report", is_ours, (".html",)))


def _inline(kind: str, content: bytes) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def _picture(image: np.ndarray, rows: np.ndarray, classes: tuple[str, ...], grey: np.ndarray | None = None) -> str:
    zoom = PICTURE_SIDE / min(image.shape[:2])
    canvas = with_boxes(image, zoom, Rows.from_detections(1, rows), classes, () if grey is None else grey)
    return _inline("jpeg", cv2.imencode(".jpg", canvas)[1].tobytes())


def _most_different(pairs: list[Pair], classes: int) -> list[Pair]:
    def difference(pair: Pair) -> int:
        _, first, second = pair
        masks = unmatched(sure(first), Labelled(sure(second)[:, :4], sure(second)[:, 5], np.ones(classes, bool)))
        return sum(int(mask.sum()) for mask in masks)

    return sorted(pairs, key=difference, reverse=True)[:PICTURES]


def _pairs(outcome: Outcome) -> tuple[bool, list[Pair]]:
    """Whether they are the teacher's and the student's rows, or else the student's on a frame and its mirror image."""
    judgement, examples = outcome.evidence.held_out, outcome.examples
    if judgement:
        both = zip(judgement.checks, judgement.student_rows, strict=True)
        return True, [(check.place, check.teachers_rows, rows) for check, rows in both]  # type: ignore[misc]
    pairs, unlabelled = [], (place for place in examples.timeline.places() if place not in examples.drawn)
    for place in itertools.islice(unlabelled, UNLABELLED_FRAMES):
        image = examples.timeline.read(place)
        plain, mirror = (outcome.student.glance(each)[0] for each in (image, image[:, ::-1]))
        pairs.append((place, plain, mirrored(mirror, image.shape[1])))
    return False, pairs


def _pictures(outcome: Outcome) -> dict[str, object]:
    examples, timeline, classes = outcome.examples, outcome.examples.timeline, outcome.student.class_names
    has_teacher, pairs = _pairs(outcome)
    comparisons = []
    for place, *found in _most_different(pairs, len(classes)):
        image = timeline.read(place)
        comparisons.append((timeline.caption(place), *(_picture(image, sure(rows), classes) for rows in found)))

    def shown(place: Place, labels: Labelled) -> tuple[str, str]:
        rows, grey = np.c_[labels.boxes, np.ones(len(labels.boxes)), labels.classes], [labels.doubtful, labels.regions]
        return timeline.caption(place), _picture(timeline.read(place), rows, classes, np.vstack(grey))

    return {
        "names": [sequence.name for sequence in timeline.sequences],
        "has_teacher": has_teacher,
        "comparisons": comparisons,
        "drawn": [shown(check.place, check.labels) for check in evenly(examples.users_checks, PICTURES)],
        "taught": [shown(*each) for each in itertools.islice(examples.taught.items(), PICTURES)],
    }


def _track_seconds(outcome: Outcome) -> np.ndarray:
    lengths = []
    for clip in outcome.clips:
        ids = np.concatenate([step.rows[:, 4] for step in steps(Tracker(clip.fps, outcome.motion), clip)])
        lengths.append(np.unique(ids[ids > 0], return_counts=True)[1] / clip.fps)
    return np.concatenate([[], *lengths])


def _charts(outcome: Outcome, lengths: np.ndarray) -> dict[str, str]:
    figures = {name: Figure(figsize=(4.2, 3), layout="constrained") for name in ("loss", "lengths")}
    loss, histogram = (figure.subplots() for figure in figures.values())
    losses = sorted((int(step), value) for step, value in outcome.workspace.notes.get("losses", {}).items())
    loss.plot(*zip(*losses, strict=True))
    loss.set(xlabel="step", ylabel="training loss", ylim=(0, None))
    histogram.hist(lengths, bins=16)
    histogram.set(xlabel="track length, seconds", ylabel="tracks")
    histogram.yaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    charts = {}
    for name, figure in figures.items():
        figure.savefig(content := io.BytesIO(), format="svg", metadata={"Creator": None, "Date": None})
        charts[name] = _inline("svg+xml", content.getvalue())
    return charts


def render_reports(outcome: Outcome) -> tuple[str, str]:
    """The page for the model folder, with no frame or name of the video, and the page that shows them."""
    lengths = _track_seconds(outcome)
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True, undefined=jinja2.StrictUndefined
    )
    facts = {
        "outcome": outcome,
        "lengths": lengths,
        "charts": _charts(outcome, lengths),
        "tracked_frames": sum(len(clip.detections) for clip in outcome.clips),
    }
    template = templates.get_template(REPORT_FILE)
    return template.render(facts, video=None), template.render(facts, video=_pictures(outcome))
