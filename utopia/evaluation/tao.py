"""TAO's rules, where a video has labels for only some classes, and its track mAP."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment
from trackeval import metrics

from utopia.evaluation.average_precision import IGNORED, MISS, Verdicts
from utopia.evaluation.preparation import EPSILON, MATCH_IOU
from utopia.formats.labels import Labels
from utopia.geometry import iou
from utopia.rows import Rows

MOST_BOXES_IN_A_FRAME = 300
_TRACK_AP = metrics.TrackMAP({"USE_AREA_RANGES": False, "USE_TIME_RANGES": False, "PRINT_CONFIG": False})

TrackMatches = dict[Any, Any]


def best_of_each_frame(rows: Rows) -> Rows:
    order = np.lexsort((-rows.scores, rows.frames))
    ranks = np.arange(len(rows)) - rows.frames[order].searchsorted(rows.frames[order])
    return rows[np.sort(order[ranks < MOST_BOXES_IN_A_FRAME])]


def checked_classes(labels: Labels) -> set[int]:
    """The classes that the video is known to have or to lack. Results of others are not judged."""
    return {*labels.objects.classes.tolist(), *labels.absent}


def drop_unjudged(tracks: Rows, objects: Rows, labels: Labels, index: int) -> Rows:
    """One class's results, in frame order, without those that the labels can neither confirm nor deny."""
    judged = np.concatenate([part.frames for part in labels.parts]) if index in labels.absent else objects.frames
    tracks = tracks[np.isin(tracks.frames, judged)]
    if index not in labels.incomplete:
        return tracks
    kept, frames = np.zeros(len(tracks), bool), np.unique(tracks.frames)
    for own, real in zip(tracks.slices(frames), objects.slices(frames), strict=True):
        overlaps = iou(objects.boxes[real], tracks.boxes[own])
        overlaps[overlaps < MATCH_IOU - EPSILON] = 0
        labelled, found = linear_sum_assignment(-overlaps)
        kept[own.start + found[overlaps[labelled, found] > 0]] = True
    return tracks[kept]


def excuse_misses(verdicts: Verdicts) -> Verdicts:
    return replace(verdicts, outcomes=np.where(verdicts.outcomes == MISS, IGNORED, verdicts.outcomes))


def match_tracks(objects: Rows, tracks: Rows, labels: Labels, index: int) -> TrackMatches:
    """TrackEval's matches of whole tracks for one class, from all of a video's rows in frame order."""
    real, found = _whole_tracks(objects, index), _whole_tracks(tracks, index)
    found.sort(key=lambda track: -track.scores.mean())

    def boxes(side: list[Rows]) -> list[dict[int, list[float]]]:
        return [dict(zip(track.frames.tolist(), track.boxes.tolist(), strict=True)) for track in side]

    return _TRACK_AP.eval_sequence(
        {
            "gt_tracks": boxes(real),
            "dt_tracks": boxes(found),
            "gt_track_ids": list(range(1, len(real) + 1)),
            "dt_track_ids": list(range(1, len(found) + 1)),
            "dt_track_scores": [track.scores.mean() for track in found],
            "not_exhaustively_labeled": index in labels.incomplete,
            "iou_type": "bbox",
            "boxformat": "x0y0x1y1",
        }
    )


def track_average_precision(classes: list[list[TrackMatches]]) -> dict[str, float]:
    """In percent: each class pooled over its videos, then the mean over the classes that have labels."""
    pooled = {index: _TRACK_AP.combine_sequences(dict(enumerate(videos))) for index, videos in enumerate(classes)}
    by_threshold = 100 * _TRACK_AP.combine_classes_class_averaged(pooled)["AP_all"].clip(0)
    return {"TrackAP50": float(by_threshold[0]), "TrackmAP": float(by_threshold.mean())}


def _whole_tracks(rows: Rows, index: int) -> list[Rows]:
    """The tracks of one class, in the order in which they begin. A track's class is that of its first box."""
    firsts = np.sort(np.unique(rows.ids, return_index=True)[1])
    return [rows[rows.ids == identity] for identity in rows.ids[firsts[rows.classes[firsts] == index]]]
