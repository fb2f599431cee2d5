"""Score a finished run's detections in other ways: at a threshold, and under ByteTrack."""

from collections.abc import Mapping
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import torch
from mmengine.registry import DefaultScope
from mmengine.structures import InstanceData

from utopia.evaluation.scoring import score
from utopia.formats.sequences import Sequence
from utopia.geometry import is_proper
from utopia.plugin import MODELS
from utopia.rows import Rows


def errors_at(detections: Mapping[Sequence, Rows], threshold: float, rules: str | None) -> tuple[float, float]:
    """False positives and false negatives of the detections from ``threshold`` up, in percent of the labels."""
    kept = {sequence: rows[rows.scores >= threshold].by_frame() for sequence, rows in detections.items()}
    # The scorer wants identities; any will do that differ within a frame.
    numbered = {
        sequence: replace(rows, ids=np.arange(len(rows)) - rows.frames.searchsorted(rows.frames) + 1)
        for sequence, rows in kept.items()
    }
    counts = score(numbered, rules)["combined"]
    labels = max(1, counts["TP"] + counts["FN"])
    return 100 * counts["FP"] / labels, 100 * counts["FN"] / labels


def bytetrack(sequence: Sequence, detections: Rows) -> Rows:
    """mmdet's ByteTrack at its defaults, with lost tracks kept for one second."""
    settings = {"type": "ByteTracker", "motion": {"type": "KalmanFilter"}, "num_frames_retain": round(sequence.fps)}
    with DefaultScope.overwrite_default_scope("mmdet"):
        tracker = MODELS.build(settings)
    detections, tracks = detections[is_proper(detections.boxes)], []
    for index, number in enumerate(sequence.numbers):
        rows = torch.from_numpy(detections.at(number).detections()).float()
        found = InstanceData(bboxes=rows[:, :4], scores=rows[:, 4], labels=rows[:, 5].long())
        out = tracker.track(SimpleNamespace(metainfo={"frame_id": index}, pred_instances=found))
        columns = (out.instances_id + 1, out.bboxes, out.scores, out.labels)
        tracks.append(Rows(np.full(len(out), number), *(column.numpy() for column in columns)))
    return Rows.concatenate(tracks)
