"""TrackEval's metrics, two of them counted more quickly and in less memory. The tests hold both to TrackEval's own."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import min_weight_full_bipartite_matching
from trackeval import metrics

from utopia.evaluation.preparation import EPSILON, Overlaps

Counts = dict[str, Any]


class Hota(metrics.HOTA):
    """Gathers the matches of all frames and then applies each IoU threshold once, not once a frame."""

    def eval_sequence(self, data: dict[str, Any]) -> Counts:
        if not data["num_gt_dets"] or not data["num_tracker_dets"]:
            return super().eval_sequence(data)
        object_lengths = np.bincount(np.concatenate(data["gt_ids"]))
        track_lengths = np.bincount(np.concatenate(data["tracker_ids"]))
        objects, tracks, overlaps = _match_frames(data, object_lengths, track_lengths)

        pairs, pair_of_match = np.unique(objects * len(track_lengths) + tracks, return_inverse=True)
        object_length, track_length = (
            object_lengths[pairs // len(track_lengths)],
            track_lengths[pairs % len(track_lengths)],
        )
        passed = overlaps >= self.array_labels[:, None] - EPSILON  # (thresholds, matches)
        together = np.array([np.bincount(pair_of_match[row], minlength=len(pairs)) for row in passed], float)
        hits = together.sum(axis=1)

        def mean_over_hits(pair_length: np.ndarray) -> np.ndarray:
            return (together**2 / np.maximum(1, pair_length)).sum(axis=1) / np.maximum(1, hits)

        return self._compute_final_fields(
            {
                "HOTA_TP": hits,
                "HOTA_FN": data["num_gt_dets"] - hits,
                "HOTA_FP": data["num_tracker_dets"] - hits,
                "AssA": mean_over_hits(object_length + track_length - together),
                "AssRe": mean_over_hits(object_length),
                "AssPr": mean_over_hits(track_length),
                "LocA": np.maximum(1e-10, passed @ overlaps) / np.maximum(1e-10, hits),
            }
        )


class Identity(metrics.Identity):
    """Assigns over the pairs that ever overlap. TrackEval's square of all identities takes gigabytes."""

    def eval_sequence(self, data: dict[str, Any]) -> Counts:
        object_count, track_count, hits = data["num_gt_ids"], data["num_tracker_ids"], 0
        if object_count and track_count:
            (objects, tracks), is_close = _overlapping_ids(data), data["similarity_scores"].values >= self.threshold
            pairs, together = np.unique((objects * track_count + tracks)[is_close], return_counts=True)
            # Each object has a column of its own in which to stay unmatched, and each choice is worth 1 more.
            alone = np.arange(object_count)
            places = np.r_[pairs // track_count, alone], np.r_[pairs % track_count, track_count + alone]
            worth = csr_array((np.r_[together + 1.0, np.ones(object_count)], np.array(places, np.int32)))
            hits = int(worth[min_weight_full_bipartite_matching(worth, maximize=True)].sum()) - object_count
        return self._compute_final_fields(
            {"IDTP": hits, "IDFN": data["num_gt_dets"] - hits, "IDFP": data["num_tracker_dets"] - hits}
        )


_METRICS = (Hota(), metrics.CLEAR({"PRINT_CONFIG": False}), Identity({"PRINT_CONFIG": False}))
_PERCENTAGES = {name: name for name in ("HOTA", "DetA", "AssA", "LocA", "MOTA", "MOTP", "MODA", "IDF1", "IDP", "IDR")}
_PERCENTAGES |= {"Recall": "CLR_Re", "Precision": "CLR_Pr"}
_TOTALS = {name: name for name in ("MT", "PT", "ML", "IDSW", "Frag")} | {"TP": "CLR_TP", "FP": "CLR_FP", "FN": "CLR_FN"}


def count(data: dict[str, Any]) -> Counts:
    """Every metric's raw fields for one class of one sequence, from `matching.pair_up`."""
    return {name: value for metric in _METRICS for name, value in metric.eval_sequence(data).items()}


def summarise(parts: list[Counts]) -> dict[str, float]:
    """Pool sequences or classes, so that every box weighs the same. Rates are in percent."""
    pooled: Counts = {}
    for metric in _METRICS:
        pooled |= metric.combine_sequences(dict(enumerate(parts)))
    percentages = {name: 100 * float(np.mean(pooled[field])) for name, field in _PERCENTAGES.items()}
    return percentages | {name: int(pooled[field]) for name, field in _TOTALS.items()}


def _overlapping_ids(data: dict[str, Any]) -> tuple[np.ndarray, np.ndarray]:
    """The (K,) object ids and track ids of all boxes that overlap."""
    overlaps: Overlaps = data["similarity_scores"]
    return np.concatenate(data["gt_ids"])[overlaps.objects], np.concatenate(data["tracker_ids"])[overlaps.results]


def _match_frames(
    data: dict[str, Any], object_lengths: np.ndarray, track_lengths: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """HOTA's matching in every frame: the (K,) object ids, track ids and IoUs of all matches."""
    overlaps: Overlaps = data["similarity_scores"]
    (objects, tracks), values = _overlapping_ids(data), overlaps.values
    rivalry = sum(np.bincount(rows, values)[rows] for rows in (overlaps.results, overlaps.objects)) - values
    pairs = np.unique(objects * len(track_lengths) + tracks, return_inverse=True)[1]
    alignment = np.bincount(pairs, values / np.maximum(rivalry, EPSILON))[pairs]
    matched = overlaps.best_matches(alignment / (object_lengths[objects] + track_lengths[tracks] - alignment) * values)
    return objects[matched], tracks[matched], values[matched]
