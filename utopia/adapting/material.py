"""The second stage: from the teacher's views and the user's corrections to lessons and held-out frames."""

from dataclasses import dataclass

import numpy as np
import torch

from utopia.adapting.lessons import Lessons, only_frames, rows_of
from utopia.adapting.signals import HeldOut
from utopia.adapting.taught import TaughtFrame, too_few_objects
from utopia.adapting.teaching import confirmed, label_threshold
from utopia.adapting.timeline import Place, Timeline
from utopia.engine.inference import resized
from utopia.formats.rows import Rows
from utopia.structures import Objects

MOST_HELD_OUT = 10
FEWEST_OBJECTS = 8
LARGEST_HELD_OUT_SIDE = 1440
Corrections = tuple[list[int], Rows, Rows]


@dataclass(frozen=True)
class LabelledFrame:
    """A frame that the teacher saw, with the boxes that its views agree on."""

    taught: TaughtFrame
    objects: Objects


class Material:
    """What there is to learn from.

    Attributes:
        threshold: the score that a pseudo-label needed.
        training, held_out: the teacher's frames, less those that the user corrected among the first.
    """

    def __init__(self, timeline: Timeline, taught: list[TaughtFrame], corrections: list[Corrections]) -> None:
        self.timeline, self.corrections = timeline, corrections
        self.threshold = label_threshold([frame.views for frame in taught])
        frames = [LabelledFrame(frame, confirmed(frame.views, self.threshold)) for frame in taught]
        self._corrected = {Place(video, number) for video, each in enumerate(corrections) for number in each[0]}
        self.training = [
            frame
            for frame in frames
            if frame.taught.place not in self._corrected and not timeline.is_held_out(frame.taught.place)
        ]
        held_out = [frame for frame in frames if timeline.is_held_out(frame.taught.place)]
        # Frames with objects come first, since only they tell a detector that finds nothing from a good one.
        self.held_out = sorted(held_out, key=lambda frame: not len(frame.objects.boxes))[:MOST_HELD_OUT]
        found = sum(len(frame.objects.boxes) for frame in frames)
        if len(self.boxes()) < FEWEST_OBJECTS or not any(len(self._reference(frame).boxes) for frame in self.held_out):
            raise too_few_objects(found, len(frames))

    def boxes(self) -> np.ndarray:
        """(N, 4) all boxes to train on, in units of their frame's shorter side."""
        parts = [(frame.taught.place.video, frame.objects.boxes.numpy()) for frame in self.training]
        parts += [(video, objects.boxes) for video, (_, objects, _) in enumerate(self.corrections)]
        return np.vstack([boxes / min(self.size(video)) for video, boxes in parts])

    def size(self, video: int) -> tuple[int, int]:
        size = self.timeline.sequences[video].size
        assert size is not None
        return size

    def write(self, lessons: Lessons) -> None:
        judged = {frame.taught.place for frame in self.held_out}
        for video, (numbers, *labels) in enumerate(self.corrections):
            if frames := [frame for frame in self.training if frame.taught.place.video == video]:
                images, rows = (frame.taught.image() for frame in frames), rows_of([frame.objects for frame in frames])
                lessons.write(f"teacher-{video}", images, self.size(video), *rows)
            if numbers := [number for number in numbers if Place(video, number) not in judged]:
                images = (image for _, image in self.timeline.sequences[video].some_frames(numbers))
                lessons.write(
                    f"corrected-{video}", images, self.size(video), *(only_frames(rows, numbers) for rows in labels)
                )

    def frames_to_judge(self) -> list[HeldOut]:
        frames = []
        for frame in self.held_out:
            (video, number), side = frame.taught.place, min(*self.size(frame.taught.place.video), LARGEST_HELD_OUT_SIDE)
            sequence, objects = self.timeline.sequences[video], self._reference(frame)
            following = sequence.read_frame(number + 1 if number < sequence.last else max(number - 1, sequence.first))
            scale = side / min(self.size(video))
            scaled = Objects(
                objects.boxes * scale, objects.classes, objects.ids, objects.doubtful * scale, objects.regions
            )
            frames.append(HeldOut(resized(frame.taught.image(), side), resized(following, side), scaled))
        return frames

    def _reference(self, frame: LabelledFrame) -> Objects:
        """A held-out frame's boxes: the user's where there are any."""
        video, number = frame.taught.place
        if frame.taught.place not in self._corrected:
            return frame.objects
        objects, ignored = (rows.at(number) for rows in self.corrections[video][1:])
        boxes, doubtful = (torch.tensor(rows.boxes, dtype=torch.float32) for rows in (objects, ignored))
        return Objects(boxes, torch.tensor(objects.classes), torch.tensor(objects.ids), doubtful, doubtful[:0])
