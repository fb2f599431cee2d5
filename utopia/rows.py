"""Boxes over many frames, held as columns."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np


@dataclass(frozen=True, eq=False)
class Rows:
    """N boxes: labels, tracks or detections.

    Attributes:
        frames: (N,) frame numbers, from 1.
        ids: (N,) identities; -1 for detections.
        boxes: (N, 4) x1 y1 x2 y2, in pixels.
        scores: (N,) confidences.
        classes: (N,) class indices, from 0.
    """

    frames: np.ndarray
    ids: np.ndarray
    boxes: np.ndarray
    scores: np.ndarray
    classes: np.ndarray

    def __post_init__(self) -> None:
        lengths = [len(column) for column in self._columns()]
        if len(set(lengths)) > 1:
            raise ValueError(f"The columns of Rows differ in length: {lengths}.")

    def __len__(self) -> int:
        return len(self.frames)

    def __getitem__(self, index: np.ndarray | slice | list[int] | int) -> Rows:
        if isinstance(index, int | np.integer):
            index = [index]
        return Rows(*(column[index] for column in self._columns()))

    @classmethod
    def empty(cls) -> Rows:
        return cls.from_tracks(1, np.zeros((0, 8)))

    @classmethod
    def concatenate(cls, parts: Iterable[Rows]) -> Rows:
        columns = zip(*(part._columns() for part in [cls.empty(), *parts]), strict=True)
        return cls(*(np.concatenate(column) for column in columns))

    @classmethod
    def from_tracks(cls, frame: int, tracks: np.ndarray) -> Rows:
        """One frame's rows from (M, 8) x1 y1 x2 y2 id score class index."""
        tracks = np.array(tracks, np.float64).reshape(len(tracks), 8)
        ids, classes = tracks[:, 4].astype(np.int64), tracks[:, 6].astype(np.int64)
        return cls(np.full(len(tracks), frame, np.int64), ids, tracks[:, :4], tracks[:, 5], classes)

    @classmethod
    def from_detections(cls, frame: int, detections: np.ndarray) -> Rows:
        """One frame's rows from (N, 6) x1 y1 x2 y2 score class."""
        detections = np.asarray(detections, np.float64).reshape(len(detections), 6)
        return cls.from_tracks(frame, np.insert(detections, [4, 6], -1, axis=1))

    def detections(self) -> np.ndarray:
        """(N, 6) x1 y1 x2 y2 score class."""
        return np.column_stack([self.boxes, self.scores, self.classes])

    def by_frame(self) -> Rows:
        """These rows in frame order. Rows of one frame keep their order."""
        return self if self._reordered is None else self._reordered

    def between(self, first: int, last: int) -> Rows:
        """The rows of frames `first` to `last`, both included, by binary search. They share memory with these."""
        ordered = self.by_frame()
        start, stop = np.searchsorted(ordered.frames, [first, last + 1])
        return ordered[start:stop]

    def at(self, frame: int) -> Rows:
        return self.between(frame, frame)

    def slices(self, frames: np.ndarray) -> list[slice]:
        """Where each of `frames` lies in these rows, which must be in frame order."""
        starts, stops = np.searchsorted(self.frames, frames), np.searchsorted(self.frames, frames + 1)
        return list(map(slice, starts.tolist(), stops.tolist()))

    @cached_property
    def _reordered(self) -> Rows | None:
        in_order = (self.frames[1:] >= self.frames[:-1]).all()
        return None if in_order else self[np.argsort(self.frames, kind="stable")]

    def _columns(self) -> tuple[np.ndarray, ...]:
        return self.frames, self.ids, self.boxes, self.scores, self.classes
