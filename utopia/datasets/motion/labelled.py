"""Training samples for MotionTrack's two modules, from labelled videos. No frames are needed."""

import itertools
from collections.abc import Sequence as Many
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.utils.data import Dataset

from utopia.datasets.videos import open_videos
from utopia.errors import UtopiaError
from utopia.formats.camera_files import read_camera
from utopia.formats.sequences import Sequence, file_for
from utopia.geometry import square, to_centres, under_camera
from utopia.tracking.motiontrack.two_stage import GAP_SECONDS, PAST_BOXES, SHORTEST_TRACK_SECONDS, newest_share

# A detector's error in `x y w h`, as shares of the box's width, height, width and height.
ERROR_SHAPE = np.array([1.0, 0.4, 1.5, 0.7])


class LabelledVideo:
    """The labels of F frames and K identities.

    Attributes:
        boxes: (F, K, 4) corners, NaN where an identity is absent.
        present: (F, K).
    """

    def __init__(self, sequence: Sequence, camera_folder: str | None) -> None:
        objects = sequence.labels().objects
        identities, columns = np.unique(objects.ids, return_inverse=True)
        self.fps = sequence.fps
        self.boxes = np.full((len(sequence.numbers), len(identities), 4), np.nan, np.float32)
        self.boxes[objects.frames - sequence.first, columns] = objects.boxes
        self.present = np.asarray((self.boxes[..., 2:] > self.boxes[..., :2]).all(axis=2))
        cameras = np.tile(np.eye(2, 3), (len(self.boxes), 1, 1))
        if camera_folder is not None:
            cameras = read_camera(file_for(sequence, Path(camera_folder)), sequence.numbers)
        self._from_start = np.array(list(itertools.accumulate(square(cameras), lambda so_far, step: step @ so_far)))
        self._to_start = np.linalg.inv(self._from_start)

    def seen_from(self, frame: int, frames: np.ndarray, identities: np.ndarray) -> np.ndarray:
        """(frames, identities, 4) boxes `x y w h`, moved to where the camera is at `frame`."""
        cameras = (self._from_start[frame] @ self._to_start[frames])[:, None, :2]
        return to_centres(under_camera(self.boxes[np.ix_(frames, identities)], cameras))


class _LabelledSamples(Dataset[dict[str, Any]]):
    """Labels are cleaner than what a tracker sees, so samples get a detector's noise and misses.

    Args:
        videos: See `open_videos`.
        camera: A folder of camera files, one for each sequence.
        noise: The error of a box's centre, as a share of its width.
        miss_rate: The share of a lost track's boxes that went undetected.
    """

    def __init__(
        self, videos: Many[dict[str, Any]], camera: str | None = None, noise: float = 0.03, miss_rate: float = 0.15
    ) -> None:
        self.videos = [LabelledVideo(sequence, camera) for sequence in open_videos(videos, need_frames=False)]
        self.noise, self.miss_rate = noise, miss_rate
        self.places: list[tuple[LabelledVideo, int, int]] = []

    def __len__(self) -> int:
        return len(self.places)

    def _require_places(self) -> None:
        if not self.places:
            raise UtopiaError(f"The videos hold no tracks long enough for {type(self).__name__}. Give longer ones.")

    @staticmethod
    def _rng() -> np.random.Generator:
        # The runner seeds torch's generator, in each worker too.
        return np.random.default_rng(int(torch.randint(2**62, ())))

    def _noisy(self, boxes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        errors = self.noise * ERROR_SHAPE * rng.standard_normal(boxes.shape)
        return (boxes + errors * np.tile(boxes[..., 2:], 2)).astype(np.float32)


class TrackWindows(_LabelledSamples):
    """For Interaction: all tracks at one frame, and where they are in the next and after gaps like those of lost ones.

    A sample holds (T, 4) noisy `boxes` and their `offsets`, which of the T slots are `present`, the (G,) `gaps`
    in frames, the (G, T, 4) clean `targets` after those, NaN where an object has gone, and `fps`.

    Args:
        offset_frames: See `InteractionMotion`.
        gaps: How many gaps are drawn beside that of one frame, from up to four seconds.
        shift: Each sample is moved by about so many pixels, and half of them are mirrored.
    """

    def __init__(self, offset_frames: int = 1, gaps: int = 3, shift: float = 400, **options: Any) -> None:
        super().__init__(**options)
        self.gaps, self.shift, share = gaps, shift, newest_share(offset_frames)
        # The weight of each of the last steps in the running mean, oldest first.
        self.weights = share * (1 - share) ** np.arange(2 * offset_frames - 1)[::-1]
        for video in self.videos:
            for last in range(len(self.weights), len(video.boxes) - 1):
                if count := len(self._followed(video, last)):
                    self.places.append((video, last, count))
        self._require_places()
        self.slots = max(count for _, _, count in self.places)

    def _followed(self, video: LabelledVideo, last: int) -> np.ndarray:
        return np.flatnonzero(video.present[last - len(self.weights) : last + 2].all(axis=0))

    def __getitem__(self, index: int) -> dict[str, Any]:
        (video, last, count), rng = self.places[index], self._rng()
        identities, longest = self._followed(video, last), min(GAP_SECONDS[1] * video.fps, len(video.boxes) - 1 - last)
        gaps = np.r_[1, np.rint(longest ** rng.random(self.gaps))].astype(int)
        past = self._noisy(video.seen_from(last, np.arange(last - len(self.weights), last + 1), identities), rng)
        boxes, offsets = np.ones((2, self.slots, 4), np.float32)
        targets = np.full((len(gaps), self.slots, 4), np.nan, np.float32)
        boxes[:count], offsets[:count] = past[-1], np.tensordot(self.weights, np.diff(past, axis=0), 1)
        targets[:, :count] = video.seen_from(last, last + gaps, identities)
        # Left where they are, the few objects of a data set would be learnt by their places.
        mirror, shift = np.array([rng.choice([-1, 1]), 1, 1, 1], np.float32), np.zeros(4, np.float32)
        shift[:2] = (1 - mirror[:2]) * boxes[:count, :2].mean(axis=0) + rng.normal(0, self.shift, 2)
        boxes, offsets, targets = boxes * mirror + shift, offsets * mirror, targets * mirror + shift
        present = np.arange(self.slots) < count
        return dict(
            boxes=boxes, offsets=offsets, present=present, gaps=gaps, targets=targets, fps=np.float32(video.fps)
        )


class LostTracks(_LabelledSamples):
    """For Refind: a track up to some frame, and three boxes of a later frame.

    A sample holds the (PAST_BOXES, 5) `history` and (3, 5) `candidates`, as rows `t x y w h`, and which is the
    `same` object. The candidates are the object itself, a random other one, and the other one nearest to it.

    Args:
        stride: A track is lost at every so many frames.
    """

    def __init__(self, stride: int = 4, **options: Any) -> None:
        super().__init__(**options)
        for video in self.videos:
            long_enough = video.present & (video.present.cumsum(axis=0) > SHORTEST_TRACK_SECONDS * video.fps)
            for frame, identity in np.argwhere(long_enough[::stride]) * [stride, 1]:
                if len(self._returns(video, frame, identity)):
                    self.places.append((video, frame, identity))
        self._require_places()

    @staticmethod
    def _returns(video: LabelledVideo, frame: int, identity: int) -> np.ndarray:
        """The frames at which the object could be found again, with another in view."""
        first, last = (frame + max(1, round(seconds * video.fps)) for seconds in GAP_SECONDS)
        later = video.present[first : last + 1]
        return first + (later[:, identity] & (later.sum(axis=1) > 1)).nonzero()[0]

    def __getitem__(self, index: int) -> dict[str, Any]:
        (video, frame, identity), rng = self.places[index], self._rng()
        found_at = rng.choice(self._returns(video, frame, identity))
        frames = video.present[:frame, identity].nonzero()[0][-2 * PAST_BOXES :]
        frames = np.r_[frames[rng.random(len(frames)) >= self.miss_rate], frame][-PAST_BOXES:]
        history = self._noisy(video.seen_from(found_at, frames, np.array([identity]))[:, 0], rng)
        history = np.c_[(frames - found_at) / video.fps, history]

        others = np.setdiff1d(video.present[found_at].nonzero()[0], identity)
        boxes = to_centres(video.boxes[found_at])
        nearest = others[np.abs(boxes[others] - boxes[identity]).sum(axis=1).argmin()]
        candidates = self._noisy(boxes[[identity, rng.choice(others), nearest]], rng)
        return {
            # A short track repeats its first row, as it does in the tracker.
            "history": np.pad(history, ((PAST_BOXES - len(history), 0), (0, 0)), "edge").astype(np.float32),
            "candidates": np.pad(candidates, ((0, 0), (1, 0))),
            "same": np.array([1, 0, 0], np.float32),
        }
