"""Applying a data set's rules to results, and laying both sides out as TrackEval's metrics take them."""

from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

from utopia.errors import UtopiaError
from utopia.formats.labels import Labels, inside_regions
from utopia.geometry import iou
from utopia.rows import Rows

EPSILON = np.finfo(float).eps
MATCH_IOU = 0.5
MAX_IDENTITY_PAIRS = 200_000_000  # HOTA and IDF1 each hold a number for every pair


def drop_excused(results: Rows, labels: Labels) -> Rows:
    """The results, in frame order, without those that lie in an ignore region or match a distractor."""
    results = results.by_frame()
    results = results[~inside_regions(results, labels.regions)]
    frames = np.intersect1d(labels.distractors.frames, results.frames)
    if not len(frames):
        return results
    # Every labelled box competes for a result, so one that fits a person better than a distractor stays.
    rivals = Rows.concatenate([labels.objects, labels.unscored, labels.background]).by_frame()
    kept = np.ones(len(results), bool)
    for own, rival, distractor in zip(
        *(rows.slices(frames) for rows in (results, rivals, labels.distractors)), strict=True
    ):
        overlaps = iou(np.vstack([rivals.boxes[rival], labels.distractors.boxes[distractor]]), results.boxes[own])
        overlaps[overlaps < MATCH_IOU - EPSILON] = 0
        labelled, found = linear_sum_assignment(-overlaps)
        excused = (labelled >= rival.stop - rival.start) & (overlaps[labelled, found] > 0)
        kept[own.start + found[excused]] = False
    return results[kept]


def pair_up(objects: Rows, results: Rows) -> dict[str, Any]:
    """The input of TrackEval's `eval_sequence` for one class. Frames with no box at all change no score."""
    objects, results = objects.by_frame(), results.by_frame()
    object_names, object_ids = np.unique(objects.ids, return_inverse=True)
    track_names, track_ids = np.unique(results.ids, return_inverse=True)
    if len(object_names) * len(track_names) > MAX_IDENTITY_PAIRS:
        raise UtopiaError(
            f"{len(object_names):,} labelled identities against {len(track_names):,} tracks is beyond the limit of "
            f"{MAX_IDENTITY_PAIRS:,} pairs. Score fewer frames at a time."
        )
    frames = np.union1d(objects.frames, results.frames)
    slices = list(zip(objects.slices(frames), results.slices(frames), strict=True))
    return {
        "num_timesteps": len(frames),
        "num_gt_ids": len(object_names),
        "num_tracker_ids": len(track_names),
        "num_gt_dets": len(objects),
        "num_tracker_dets": len(results),
        "gt_ids": [object_ids[labelled] for labelled, _ in slices],
        "tracker_ids": [track_ids[found] for _, found in slices],
        "similarity_scores": [iou(objects.boxes[labelled], results.boxes[found]) for labelled, found in slices],
    }
