"""Applying a data set's rules to results, and laying both sides out as TrackEval's metrics take them."""

from itertools import pairwise
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

from utopia.formats.labels import Labels, inside_regions
from utopia.geometry import areas, intersections, iou
from utopia.rows import Rows

EPSILON = np.finfo(float).eps
MATCH_IOU = 0.5


def drop_excused(results: Rows, labels: Labels) -> Rows:
    """The results, in frame order, without those that lie in an ignore region or match a distractor."""
    results = results.by_frame()
    results = results[~inside_regions(results, labels.regions)]
    if labels.rules.unflagged_are_regions:
        results = results[~_stray_in_unflagged(results, labels)]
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


def _stray_in_unflagged(results: Rows, labels: Labels) -> np.ndarray:
    """(N,) whether each result overlaps no label enough to match it, and lies half or more in a box with the flag 0."""
    stray, frames = np.zeros(len(results), bool), np.intersect1d(labels.unscored.frames, results.frames)
    for own, real, unflagged in zip(
        *(rows.slices(frames) for rows in (results, labels.objects, labels.unscored)), strict=True
    ):
        boxes = results.boxes[own]
        shared = intersections(boxes[:, None], labels.unscored.boxes[unflagged]).max(axis=1)
        matches = (iou(boxes, labels.objects.boxes[real]) >= MATCH_IOU - EPSILON).any(axis=1)
        stray[own] = ~matches & (shared > 0) & (shared >= areas(boxes) / 2)
    return stray


class Overlaps:
    """Each frame's (objects, results) matrix of IoUs, by index. Only those above 0 are stored, so crowds fit.

    Attributes:
        values: (K,) those IoUs, frame after frame.
        objects, results: (K,) the rows that each is between.
    """

    def __init__(self, objects: Rows, results: Rows, slices: list[tuple[slice, slice]]) -> None:
        self._shapes, places, values = [], [np.zeros(0, int)], [np.zeros(0)]
        for labelled, found in slices:
            matrix = iou(objects.boxes[labelled], results.boxes[found])
            self._shapes.append(matrix.shape)
            places.append(np.flatnonzero(matrix > 0))
            values.append(matrix.take(places[-1]))
        self._places, self.values = np.concatenate(places), np.concatenate(values)
        self._starts = np.cumsum([len(each) for each in places]).tolist()
        corners = np.array([(own.start, other.start, other.stop - other.start) for own, other in slices], int)
        first_object, first_result, width = np.repeat(corners.reshape(-1, 3), np.diff(self._starts), axis=0).T
        self.objects, self.results = first_object + self._places // width, first_result + self._places % width

    def __getitem__(self, frame: int) -> np.ndarray:
        return self._matrix(frame, self.values)

    def best_matches(self, worth: np.ndarray) -> np.ndarray:
        """(K,) whether each pair is in its frame's assignment of the highest total (K,) `worth`."""
        chosen = np.zeros(len(worth), bool)
        for frame, (start, stop) in enumerate(pairwise(self._starts)):
            assigned = np.zeros(self._shapes[frame], bool)
            assigned[linear_sum_assignment(-self._matrix(frame, worth))] = True
            chosen[start:stop] = assigned.take(self._places[start:stop])
        return chosen

    def _matrix(self, frame: int, values: np.ndarray) -> np.ndarray:
        matrix, own = np.zeros(self._shapes[frame]), slice(self._starts[frame], self._starts[frame + 1])
        matrix.put(self._places[own], values[own])
        return matrix


def pair_up(objects: Rows, results: Rows) -> dict[str, Any]:
    """The input of TrackEval's `eval_sequence` for one class. Frames with no box at all change no score."""
    objects, results = objects.by_frame(), results.by_frame()
    object_names, object_ids = np.unique(objects.ids, return_inverse=True)
    track_names, track_ids = np.unique(results.ids, return_inverse=True)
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
        "similarity_scores": Overlaps(objects, results, slices),
    }
