"""The HTML page that shows what a run did. It has no scripts, and its pictures are inside it."""

import base64
import io
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import jinja2
import numpy as np
from matplotlib.figure import Figure

from utopia.adapting.candidates import Candidates
from utopia.adapting.examples import Examples
from utopia.adapting.training_folder import rows_of
from utopia.adapting.workspace import Workspace
from utopia.detection.detector import Detector
from utopia.formats.panels import with_boxes
from utopia.rows import Rows
from utopia.tracking.clip import Clip
from utopia.tracking.learned.model import MotionModel
from utopia.tracking.offline.passes import steps
from utopia.tracking.scores import START_SCORE
from utopia.tracking.tracker import Tracker

REPORT_FILE = "report.html"
PICTURES, PICTURE_SIDE = 4, 480
GOOD_AGREEMENT = 0.75


@dataclass(frozen=True)
class Outcome:
    """A finished run. ``detector`` is the chosen checkpoint, which found the ``clips`` at ``speed`` frames a second."""

    examples: Examples
    candidates: Candidates
    detector: Detector
    clips: list[Clip]
    motion: MotionModel
    learnt_motion: bool
    speed: float
    workspace: Workspace

    @property
    def verdict(self) -> str:
        best, first = self.candidates.best(), self.candidates.all()[0]
        if best.step == 0:
            return "Adapting did not help: no checkpoint beat the starting model, so the folder holds that one."
        if first.step == 0:
            before, after = first.signals.merit, best.signals.merit
            return f"Adapting helped: the merit on held-out frames rose from {before:.2f} to {after:.2f}."
        summary = (
            f"The new model agrees with its labels on {best.signals.agreement:.0%} of the boxes in held-out "
            f"frames, and is {self.speed * self.workspace.notes['teacher_seconds']:.0f} times as fast as the old."
        )
        if self.examples.corrected_frames:
            # The teacher's own boxes cannot judge a model that has learnt where they are wrong.
            is_low = best.signals.agreement < GOOD_AGREEMENT
            return f"{summary} That is low: correct more frames, or give more --minutes." if is_low else summary
        # A small model can beat its teacher only where the labels hold more than the teacher shows when tracking.
        old = self.examples.teachers_agreement()
        if best.signals.agreement > old:
            return f"{summary} Adapting helped: the old model, as `utopia track` runs it, agrees on {old:.0%}."
        return (
            f"{summary} Adapting did not help accuracy: the old model agrees on {old:.0%}, and copes better with "
            "objects unlike this video's. Where accuracy matters more than speed, keep it."
        )


def _inline(kind: str, content: bytes) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def _picture(image: np.ndarray, rows: Rows, classes: tuple[str, ...], doubtful: Iterable[np.ndarray] = ()) -> str:
    unnamed = replace(rows, ids=np.full(len(rows), -1))
    canvas = with_boxes(image, PICTURE_SIDE / min(image.shape[:2]), unnamed, classes, doubtful)
    return _inline("jpeg", cv2.imencode(".jpg", canvas)[1].tobytes())


def _track_seconds(outcome: Outcome) -> np.ndarray:
    lengths = []
    for clip in outcome.clips:
        ids = np.concatenate([step.rows[:, 4] for step in steps(Tracker(clip.fps, outcome.motion), clip)])
        lengths.append(np.unique(ids[ids > 0], return_counts=True)[1] / clip.fps)
    return np.concatenate([[], *lengths])


def _charts(outcome: Outcome, lengths: np.ndarray) -> dict[str, str]:
    figures = {name: Figure(figsize=(4.2, 3), layout="constrained") for name in ("loss", "signals", "lengths")}
    loss, signals, histogram = (figure.subplots() for figure in figures.values())
    losses = sorted((int(step), value) for step, value in outcome.workspace.notes.get("losses", {}).items())
    loss.plot(*zip(*losses, strict=True))
    loss.set(xlabel="step", ylabel="training loss", ylim=(0, None))
    judged = outcome.candidates.all()
    for name in ("agreement", "steadiness", "merit"):
        signals.plot([each.step for each in judged], [getattr(each.signals, name) for each in judged], "o-", label=name)
    signals.axvline(outcome.candidates.best().step, color="grey", linestyle=":", label="chosen")
    signals.set(xlabel="step", ylabel="on held-out frames", ylim=(0, 1.03))
    signals.legend(loc="lower center", ncols=2)
    histogram.hist(lengths, bins=16)
    histogram.set(xlabel="track length, seconds", ylabel="tracks")
    histogram.yaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    charts = {}
    for name, figure in figures.items():
        figure.savefig(content := io.BytesIO(), format="svg", metadata={"Creator": None, "Date": None})
        charts[name] = _inline("svg+xml", content.getvalue())
    return charts


def render_report(outcome: Outcome) -> str:
    examples, classes = outcome.examples, outcome.detector.class_names
    names = [sequence.name for sequence in examples.timeline.sequences]
    comparisons, samples = [], []
    for frame in examples.held_out[:PICTURES]:
        image, (video, number) = frame.seen.image(), frame.seen.place
        found = frame.seen.views.tracked, outcome.detector.glance(image)[0]
        pictures = [
            _picture(image, Rows.from_detections(1, rows[rows[:, 4] >= START_SCORE]), classes) for rows in found
        ]
        comparisons.append((f"{names[video]}, frame {number}", *pictures))
    for frame in examples.training[:PICTURES]:
        (objects, doubtful), (video, number) = rows_of([frame.objects]), frame.seen.place
        samples.append(
            (f"{names[video]}, frame {number}", _picture(frame.seen.image(), objects, classes, doubtful.boxes))
        )
    lengths = _track_seconds(outcome)
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True, undefined=jinja2.StrictUndefined
    )
    return templates.get_template(REPORT_FILE).render(
        outcome=outcome,
        names=names,
        classes=classes,
        comparisons=comparisons,
        samples=samples,
        lengths=lengths,
        charts=_charts(outcome, lengths),
        corrected=examples.corrected_frames,
        tracked_frames=sum(len(clip.detections) for clip in outcome.clips),
    )
