"""The second stage: from the teacher's views and the user's corrections to training frames and held-out frames."""

from dataclasses import dataclass, replace

import numpy as np

from utopia.adapting.pseudo_labels import confirmed, label_threshold
from utopia.adapting.signals import HeldOut, against_labels
from utopia.adapting.teacher_pass import TeacherFrame, too_few_objects
from utopia.adapting.timeline import Place, Timeline
from utopia.adapting.training_folder import TrainingFolder, only_frames, rows_of
from utopia.datasets.domain import objects_of
from utopia.detection.trained import resized
from utopia.rows import Rows
from utopia.structures import Objects

MOST_HELD_OUT = 10
FEWEST_OBJECTS = 8
LARGEST_HELD_OUT_SIDE = 1440
Corrections = tuple[list[int], Rows, Rows]


@dataclass(frozen=True)
class LabelledFrame:
    """A frame that the teacher saw, with the boxes that its views agree on."""

    seen: TeacherFrame
    objects: Objects


class Examples:
    """What there is to learn from.

    Attributes:
        threshold: the score that a pseudo-label needed.
        training, held_out: the teacher's frames, less those that the user corrected among the first.
        corrected_to_judge: the user's frames in the held-out stretches, if there are others to train on. They replace
            the teacher's in judging, which would count a corrected mistake against a checkpoint.
    """

    def __init__(self, timeline: Timeline, seen: list[TeacherFrame], corrections: list[Corrections]) -> None:
        self.timeline, self.corrections = timeline, corrections
        self.threshold = label_threshold([frame.views for frame in seen])
        frames = [LabelledFrame(frame, confirmed(frame.views, self.threshold)) for frame in seen]
        corrected = [Place(video, number) for video, each in enumerate(corrections) for number in each[0]]
        held = list(filter(timeline.is_held_out, corrected))
        self.corrected_to_judge = held if len(held) < len(corrected) else []
        held_out = [frame for frame in frames if timeline.is_held_out(frame.seen.place)]
        left_out = {*corrected, *(frame.seen.place for frame in held_out)}
        self.training = [frame for frame in frames if frame.seen.place not in left_out]
        # Frames with objects come first, since only they tell a detector that finds nothing from a good one.
        self.held_out = sorted(held_out, key=lambda frame: not len(frame.objects.boxes))[:MOST_HELD_OUT]
        can_judge = self.corrected_to_judge or any(len(frame.objects.boxes) for frame in self.held_out)
        if len(self.boxes()) < FEWEST_OBJECTS or not can_judge:
            raise too_few_objects(sum(len(frame.objects.boxes) for frame in frames), len(frames))

    def boxes(self) -> np.ndarray:
        """(N, 4) all boxes to train on, in units of their frame's shorter side."""
        parts = [(frame.seen.place.video, frame.objects.boxes.numpy()) for frame in self.training]
        parts += [(video, objects.boxes) for video, (_, objects, _) in enumerate(self.corrections)]
        return np.vstack([boxes / min(self.size(video)) for video, boxes in parts])

    @property
    def corrected_frames(self) -> int:
        return sum(len(numbers) for numbers, _, _ in self.corrections)

    def size(self, video: int) -> tuple[int, int]:
        size = self.timeline.sequences[video].size
        assert size is not None
        return size

    def write(self, folder: TrainingFolder) -> None:
        for video, (numbers, *labels) in enumerate(self.corrections):
            if frames := [frame for frame in self.training if frame.seen.place.video == video]:
                images, rows = (frame.seen.image() for frame in frames), rows_of([frame.objects for frame in frames])
                folder.write(f"teacher-{video}", images, self.size(video), *rows)
            if numbers := [number for number in numbers if Place(video, number) not in self.corrected_to_judge]:
                images = (image for _, image in self.timeline.sequences[video].some_frames(numbers))
                objects, ignored = (only_frames(rows, numbers) for rows in labels)
                folder.write(f"corrected-{video}", images, self.size(video), objects, ignored)

    def teachers_agreement(self) -> float:
        """How well the teacher, as `utopia track` runs it, agrees with the held-out labels."""
        found = [frame.seen.views.tracked for frame in self.held_out]
        return against_labels(found, [frame.objects for frame in self.held_out], odds=1)[0]

    def frames_to_judge(self) -> list[HeldOut]:
        places = self.corrected_to_judge[:: 1 + len(self.corrected_to_judge) // (MOST_HELD_OUT + 1)]
        chosen = [(place, self._corrected(place)) for place in places]
        frames = []
        for (video, number), objects in chosen or [(frame.seen.place, frame.objects) for frame in self.held_out]:
            sequence, side = self.timeline.sequences[video], min(*self.size(video), LARGEST_HELD_OUT_SIDE)
            neighbour = number + 1 if number < sequence.last else max(number - 1, sequence.first)
            images = {at: resized(image, side) for at, image in sequence.some_frames(sorted({number, neighbour}))}
            scale = side / min(self.size(video))
            scaled = replace(objects, boxes=objects.boxes * scale, doubtful=objects.doubtful * scale)
            frames.append(HeldOut(images[number], images[neighbour], scaled))
        return frames

    def _corrected(self, place: Place) -> Objects:
        objects = objects_of(*(rows.at(place.number) for rows in self.corrections[place.video][1:]))
        return replace(objects, doubtful=objects.regions, regions=objects.doubtful)
