"""Score a finished run's detections in other ways: at a threshold, and under ByteTrack."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from utopia.evaluation.scoring import score
from utopia.formats.sequences import Sequence
from utopia.models.mmdet_trackers import ByteTracker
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
    tracker = ByteTracker(sequence.fps)
    return Rows.concatenate(
        [Rows.from_tracks(number, tracker.update(detections.at(number).detections())) for number in sequence.numbers]
    )
