"""QDTrack's association and track management: bi-directional softmax over embeddings, with no motion."""

import warnings
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax

from utopia.geometry import iou, is_proper
from utopia.tracking.clock import Clock
from utopia.tracking.inputs import Screen, as_detections
from utopia.tracking.tracker import as_supervision

UNMATCHED, DUPLICATE = -1, -2


@dataclass
class AppearanceTracker:
    """Links detections by their embeddings.

    Args:
        fps: frames a second, for the calls that give no ``time``.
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

    uses_scene: ClassVar[bool] = False

    def __post_init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        # The memory lists the tracks, then the last frame's backdrops: detections that became no track and are
        # kept, with the id UNMATCHED, to draw their like away from the tracks.
        self._ids, self._classes = np.zeros((2, 0), dtype=int)
        self._unseen = np.zeros(0)  # seconds
        self._embeddings = np.zeros((0, 0), dtype=np.float32)
        self._next_id, self._clock, self._screen, self._warned = 1, Clock(self.fps), Screen(), False

    def update(
        self,
        detections: Any,
        frame: np.ndarray | None = None,
        *,
        time: float | None = None,
        camera: ArrayLike | None = None,
        embeddings: ArrayLike | None = None,
    ) -> Any:
        """As ``Tracker.update``. It needs the ``embeddings``, and has no use for the frame or the camera."""
        found = as_detections(detections)
        vectors = self._screen.embeddings(embeddings, len(found))
        if vectors is None and len(found):
            raise ValueError(f"embeddings must be a ({len(found)}, D) array: this tracker goes by them alone")
        self._pass_time(time, len(found) > 0)
        rows = self._track(found, np.zeros((0, 0), np.float32) if vectors is None else vectors)
        rows = rows[rows[:, 4].argsort()]
        return as_supervision(detections, rows) if hasattr(detections, "tracker_id") else rows

    def _pass_time(self, time: float | None, has_detections: bool) -> None:
        clock = self._clock
        clock.tick(time, has_detections)
        self._unseen += clock.elapsed
        # The memory is a whole number of frames, and every track lives to see the next one.
        memory = max(round(self.memory_seconds * self.fps) / self.fps, clock.step)
        kept = self._unseen < memory + clock.step / 2
        self._ids, self._classes, self._unseen = self._ids[kept], self._classes[kept], self._unseen[kept]
        self._embeddings = self._embeddings[kept]

    def _best_first(self, detections: np.ndarray) -> np.ndarray:
        """Indices of the sound ones among (N, 6) detections, in an order that their values alone decide."""
        sound = np.isfinite(detections).all(axis=1) & is_proper(detections[:, :4])
        if not (sound.all() or self._warned):
            self._warned = True
            warnings.warn("Ignoring detections that have no area or are not finite.", stacklevel=4)
        order = np.lexsort([*detections.T[::-1], -detections[:, 4]])
        return order[sound[order]]

    def _track(self, detections: np.ndarray, embeddings: np.ndarray) -> np.ndarray:
        order = self._best_first(detections)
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
        self._unseen[tracks] = 0
        kept = self._ids > 0
        self._ids = np.r_[self._ids[kept], ids[added]]
        self._classes = np.r_[self._classes[kept], classes[added]]
        self._unseen = np.r_[self._unseen[kept], np.zeros(len(added))]
        self._embeddings = np.r_[memory[kept], embeddings[added]]
