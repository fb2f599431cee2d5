"""The test loop: track each sequence, write its results, and score them all."""

import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from mmdet.registry import LOOPS, TASK_UTILS
from mmengine.dist import all_gather_object
from mmengine.runner import BaseLoop, Runner

from utopia.datasets.videos import open_videos
from utopia.detection.open_model import with_start_score
from utopia.detection.trained import TrainedDetector
from utopia.engine.runner import bare_model
from utopia.evaluation.printing import format_scores
from utopia.evaluation.scoring import score
from utopia.formats.atomic import atomic_path
from utopia.formats.labelled_video import Sequence, refuse_repeated_names
from utopia.formats.rules import rules_named
from utopia.formats.tables import Rows, read_detections, read_results, write_results
from utopia.pipeline.loop import FinalClasses, TrackedFrame, track_online
from utopia.pipeline.observations import detected, observe
from utopia.tracking.interface import uses_scene
from utopia.tracking.qdtrack.tracker import AppearanceTracker
from utopia.tracking.tracker import Tracker

# The tracking package knows nothing of mmdet, so it cannot register itself.
TASK_UTILS.register_module(module=AppearanceTracker)
TASK_UTILS.register_module(module=Tracker)


@LOOPS.register_module()
class TrackingTestLoop(BaseLoop):
    """Ranks share out whole sequences, so there may be more ranks than videos.

    Args:
        dataloader: ``videos``; see ``open_videos``.
        evaluator: ``rules``, a name or None to follow the labels' layout; ``format_only`` to skip the scoring.
        tracker: the config of a tracker, which is built anew for each sequence with its ``fps``.
        odds: the detector's scores have their odds multiplied by this.

    Attributes:
        folder: where it writes; at first the work folder.
    """

    def __init__(
        self,
        runner: Runner,
        dataloader: dict[str, Any],
        evaluator: dict[str, Any],
        tracker: dict[str, Any],
        odds: float = 1.0,
    ) -> None:
        super().__init__(runner, [])
        self.tracker, self.odds = tracker, odds
        self.folder = Path(runner.work_dir)
        self._set_scoring(**evaluator)
        self.sequences = self.open_sequences(**dataloader)
        # Mistakes should show now, and not after the tracking.
        TASK_UTILS.build(tracker)
        refuse_repeated_names(self.sequences)

    def _set_scoring(self, rules: str | None = None, format_only: bool = False) -> None:
        self.rules, self.format_only = rules and rules_named(rules).name, format_only

    def open_sequences(self, videos: list[dict[str, Any]]) -> list[Sequence]:
        """The sequences, with the model's classes."""
        classes = bare_model(self.runner).classes
        return [replace(sequence, chosen_classes=classes) for sequence in open_videos(videos)]

    def track(self, sequence: Sequence) -> Iterator[TrackedFrame]:
        """The sequence's frames, as `utopia track` would give them with this detector and tracker."""
        detector = TrainedDetector.of(bare_model(self.runner), self.odds)
        settings = with_start_score(detector, self.tracker) if self.tracker["type"] == "Tracker" else self.tracker
        tracker = TASK_UTILS.build(settings, default_args={"fps": sequence.fps})
        seen = observe(sequence, detector) if uses_scene(tracker) else detected(sequence.timed_frames(), detector)
        return track_online(seen, tracker)

    def _tracks_and_detections(self, sequence: Sequence) -> dict[str, Rows]:
        tracks, detections = [], []
        for frame in self.track(sequence):
            tracks.append(frame.tracks)
            detections.append(Rows.from_detections(frame.number, frame.detections))
        final = FinalClasses(tracks).given_to(Rows.concatenate(tracks))
        return {"results": final, "detections": Rows.concatenate(detections)}

    def _file(self, kind: str, sequence: Sequence) -> Path:
        return self.folder / kind / f"{sequence.name}.txt"

    def run(self) -> dict[str, Any]:
        """Writes ``results/``, ``detections/`` and ``scores.json``. Returns the scores, on rank 0."""
        for sequence in () if self.format_only else self.sequences:
            sequence.labels()  # a missing or broken file should show before the tracking
        self.runner.model.eval()
        mine = {}
        for sequence in self.sequences[self.runner.rank :: self.runner.world_size]:
            self.runner.logger.info(f"Tracking {sequence.name}, frames {sequence.first} to {sequence.last}")
            mine[sequence.name] = self._tracks_and_detections(sequence)
        # Ranks need not share a file system.
        everyone = {name: rows for share in all_gather_object(mine) for name, rows in share.items()}
        if self.runner.rank:
            return {}
        for sequence in self.sequences:
            for kind, rows in everyone[sequence.name].items():
                write_results(self._file(kind, sequence), rows, len(sequence.class_names) > 1)
        if self.format_only:
            return {}
        # The files round their boxes, and it is they that anyone else will score.
        tracks = {each: read_results(self._file("results", each)) for each in self.sequences}
        detections = {each: read_detections(self._file("detections", each)) for each in self.sequences}
        scores = score(tracks, self.rules, detections)
        self.runner.logger.info(f"Scores of {self.folder / 'results'}\n{format_scores(scores)}")
        with atomic_path(self.folder / "scores.json") as partial:
            partial.write_text(json.dumps(scores, indent=1), encoding="utf-8")
        return scores
