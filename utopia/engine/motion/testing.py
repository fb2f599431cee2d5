"""Testing motion models through tools/test.py: tracking, and Refind's accuracy on pairs."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from mmdet.registry import TASK_UTILS
from mmengine.evaluator import BaseMetric
from mmengine.runner import Runner

from utopia.datasets.videos import open_videos
from utopia.detection.open_model import open_model
from utopia.engine.runner import bare_model
from utopia.engine.testing import TrackingTestLoop
from utopia.formats.coco import read_coco_results
from utopia.formats.labelled_video import Sequence
from utopia.pipeline.loop import TrackedFrame, track_online
from utopia.pipeline.observations import Observation, gathered, observe
from utopia.pipeline.sources import sources_of
from utopia.rows import Rows
from utopia.tracking.motiontrack.compensation import filled_tracks
from utopia.tracking.motiontrack.two_stage import TwoStageAssociation


class MotionTestLoop(TrackingTestLoop):
    """Tracks with the runner's motion model, on files of detections or on top of a detector.

    Args:
        dataloader: `videos`; `detections` and `camera`, each a folder of `<sequence>.txt` or None; and `detector`,
            a checkpoint or work folder of tools/train.py, which takes the place of `detections`.
            With COCO-video labels, `detections` may be a list in COCO's JSON.
        tracker: The config of a `Tracker`.
        association: Arguments of the model's `association`.
        fill: None for online output, or how to fill the gaps of tracks afterwards: "linear" or "compensation".
    """

    def __init__(
        self,
        runner: Runner,
        dataloader: dict[str, Any],
        evaluator: dict[str, Any],
        tracker: dict[str, Any],
        association: dict[str, Any] | None = None,
        fill: str | None = None,
    ) -> None:
        super().__init__(runner, dataloader, evaluator, tracker)
        self.association, self.fill = association or {}, fill
        example = bare_model(runner).association(**self.association)
        known = [None, "linear", *["compensation"] * isinstance(example, TwoStageAssociation)]
        if fill not in known:
            raise ValueError(f"fill is {fill!r}, and this model takes one of {known}")

    def open_sequences(
        self,
        videos: list[dict[str, Any]],
        detections: str | None = None,
        camera: str | None = None,
        detector: str | None = None,
    ) -> list[Sequence]:
        if detections is None and detector is None:
            raise ValueError("give detections or a detector")
        sequences, self.detector = open_videos(videos, need_frames=detector is not None), None
        if detector is not None:
            self.detector = open_model(detector).detector
            classes = self.detector.class_names
            sequences, detections = [replace(sequence, chosen_classes=classes) for sequence in sequences], None
        self.listed_detections: dict[str, Rows] = {}
        if detections and detections.endswith(".json"):
            labels = {sequence.name: sequence.listed for sequence in sequences}
            self.listed_detections, detections = read_coco_results(Path(detections), labels, are_tracks=False), None
        if camera and any(sequence.labelled_part() is not sequence for sequence in sequences):
            raise ValueError("camera files go from frame to frame, and these labels skip frames; set camera=None")
        sources = sources_of(sequences, *(Path(place) if place else None for place in (detections, camera)))
        self.sources = {source.sequence.name: source for source in sources}
        return sequences

    def track(self, sequence: Sequence) -> Iterator[TrackedFrame]:
        """Where the labels skip frames, as TAO's do, only the labelled ones are tracked."""
        source, numbers, part = self.sources[sequence.name], sequence.labelled_numbers(), sequence.labelled_part()
        found = source.detections() if source.detection_file else self.listed_detections.get(sequence.name)
        if found is not None:
            found = found[np.isin(found.frames, numbers)]
            found = replace(found, frames=np.searchsorted(numbers, found.frames) + part.first)
        seen = observe(part, self.detector or found or Rows.empty(), source.camera_file)
        for number, frame in zip(numbers, self._tracked(part, seen), strict=True):
            yield frame._replace(number=number, tracks=replace(frame.tracks, frames=np.full(len(frame.tracks), number)))

    def _tracked(self, sequence: Sequence, seen: Iterator[Observation]) -> Iterator[TrackedFrame]:
        association = bare_model(self.runner).association(**self.association)
        tracker = TASK_UTILS.build(self.tracker, default_args={"fps": sequence.fps, "association": association})
        if self.fill is None:
            yield from track_online(seen, tracker)
            return
        clip = gathered(seen, sequence.fps)
        frames = filled_tracks(tracker, clip, compensate=self.fill == "compensation")
        for number, tracks, detections in zip(sequence.numbers, frames, clip.detections, strict=True):
            yield TrackedFrame(number, sequence.time_of(number), Rows.from_tracks(number, tracks), detections)


class PairAccuracy(BaseMetric):
    """Refind's percentage of right answers on `LostTracks`, at probability 0.5, with as many true pairs as false."""

    default_prefix = "refind"

    def process(self, data_batch: Any, data_samples: Any) -> None:
        self.results += [probabilities.tolist() for probabilities in data_samples]

    def compute_metrics(self, results: list[list[float]]) -> dict[str, float]:
        itself, random, nearest = (np.array(results) > 0.5).mean(axis=0)
        return {"against_random": 50 * (itself + 1 - random), "against_nearest": 50 * (itself + 1 - nearest)}
