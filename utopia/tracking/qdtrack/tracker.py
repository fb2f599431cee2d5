"""QDTrack's association and track management: bi-directional softmax over embeddings, with no motion."""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from utopia.geometry import iou

UNMATCHED, DUPLICATE = -1, -2


@dataclass
class AppearanceTracker:
    """Links detections by their embeddings.

    Args:
        fps: the video's frame rate.
        start_score: a detection above this starts a track.
        keep_score: a detection above this may continue one.
        match_score: the bi-softmax value that a match must exceed.
        memory_seconds: how long a track that is not seen can still be matched.
        momentum: the weight of the newest embedding in a track's own.
        weak_iou, strong_iou: the overlap with a better detection that drops one below, or above, ``keep_score``.
    """

    fps: float = 30.0
    start_score: float = 0.9
    keep_score: float = 0.5
    match_score: float = 0.5
    memory_seconds: float = 1.0
    momentum: float = 0.8
    weak_iou: float = 0.3
    strong_iou: float = 0.7

    def __post_init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        # The memory lists the tracks, then the last frame's backdrops: detections that became no track and are
        # kept, with the id UNMATCHED, to draw their like away from the tracks.
        self._ids, self._classes, self._unseen = np.zeros((3, 0), dtype=int)
        self._embeddings = np.zeros((0, 0), dtype=np.float32)
        self._next_id = 1

    def update(self, detections: np.ndarray, embeddings: np.ndarray) -> np.ndarray:
        """As ``Tracker.update``, with (N, D) embeddings."""
        order = np.argsort(-detections[:, 4], kind="stable")
        with_better = np.tril(iou(detections[order, :4], detections[order, :4]), k=-1)
        limits = np.where(detections[order, 4] < self.keep_score, self.weak_iou, self.strong_iou)
        distinct = with_better.max(axis=1, initial=0) <= limits
        order, with_better = order[distinct], with_better[np.ix_(distinct, distinct)]
        rows, embeddings = detections[order], embeddings[order]
        classes = rows[:, 5].astype(int)

        ids = self._match(rows[:, 4], classes, embeddings)
        new = (ids == UNMATCHED) & (rows[:, 4] > self.start_score)
        ids[new] = self._next_id + np.arange(new.sum())
        self._next_id += int(new.sum())
        backdrops = (ids == UNMATCHED) & (with_better.max(axis=1, initial=0) <= self.weak_iou)
        self._remember(ids, classes, embeddings, np.r_[np.flatnonzero(new), np.flatnonzero(backdrops)])
        return np.c_[rows[:, :4], ids, rows[:, 4:], order][ids > 0]

    def _match(self, scores: np.ndarray, classes: np.ndarray, embeddings: np.ndarray) -> np.ndarray:
        ids = np.full(len(scores), UNMATCHED)
        if not len(scores) or not (self._ids > 0).any():
            return ids
        similarity = embeddings @ self._embeddings.T
        affinity = (softmax(similarity, axis=0) + softmax(similarity, axis=1)) / 2 * (classes[:, None] == self._classes)
        for row, candidates in enumerate(affinity):
            best = candidates.argmax()
            if candidates[best] > self.match_score and self._ids[best] > 0:
                if scores[row] > self.keep_score:
                    ids[row] = self._ids[best]
                    affinity[:, best] = 0
                else:
                    ids[row] = DUPLICATE
        return ids

    def _remember(self, ids: np.ndarray, classes: np.ndarray, embeddings: np.ndarray, added: np.ndarray) -> None:
        memory = self._embeddings.reshape(len(self._ids), embeddings.shape[1])
        rows, tracks = np.nonzero((ids[:, None] == self._ids) & (self._ids > 0))
        memory[tracks] += self.momentum * (embeddings[rows] - memory[tracks])
        self._unseen += 1
        self._unseen[tracks] = 0
        kept = (self._ids > 0) & (self._unseen < max(1, round(self.memory_seconds * self.fps)))
        self._ids = np.r_[self._ids[kept], ids[added]]
        self._classes = np.r_[self._classes[kept], classes[added]]
        self._unseen = np.r_[self._unseen[kept], np.zeros_like(added)]
        self._embeddings = np.r_[memory[kept], embeddings[added]]
