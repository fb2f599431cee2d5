"""One video with its labels, whatever layout it came from."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from utopia.errors import UtopiaError
from utopia.formats.classes import class_indices
from utopia.formats.frame import Frame, Timing
from utopia.formats.images import ImageFolder
from utopia.formats.label_cache import read_cached_labels
from utopia.formats.labels import Labels, ListedLabels, read_class_names, read_labels
from utopia.formats.outside_labels import find_labels
from utopia.formats.rules import MOT17, MOTSYNTH, Rules, rules_named
from utopia.formats.video import VideoFile


@dataclass(frozen=True)
class Sequence:
    """Frames `first` to `last` of a video, counted from 1 with both ends included.

    Attributes:
        path: the video file or folder that was opened.
        fps: the usual rate.
        length: the frames in the whole video, or None where nothing states it.
        fps_is_assumed: neither the source nor the caller gave the rate.
        steps: (length,) each frame's time in units of 1 / fps, or None where the rate is steady.
        listed: the labels, where they are not a MOTChallenge text file at `label_file`.
        chosen_classes: set by `with_classes`.
    """

    name: str
    path: Path
    fps: float
    first: int
    last: int
    length: int | None
    fps_is_assumed: bool = False
    rules: Rules = MOT17
    label_file: Path | None = None
    chosen_classes: tuple[str, ...] | None = None
    stated_size: tuple[int, int] | None = None
    footage: ImageFolder | VideoFile | None = field(default=None, compare=False, repr=False)
    steps: np.ndarray | None = field(default=None, compare=False, repr=False)
    listed: ListedLabels | None = field(default=None, compare=False, repr=False)

    @property
    def numbers(self) -> range:
        return range(self.first, self.last + 1)

    @property
    def has_frames(self) -> bool:
        return self.footage is not None

    @property
    def has_labels(self) -> bool:
        return self.listed is not None or (self.label_file is not None and self.label_file.is_file())

    @property
    def has_identities(self) -> bool:
        return self.listed is None or self.listed.has_identities

    @property
    def size(self) -> tuple[int, int] | None:
        """(width, height) in pixels. The frames decide; `seqinfo.ini` is used where there are none."""
        return self.stated_size if self.footage is None else self.footage.size

    @property
    def class_names(self) -> tuple[str, ...]:
        return self.chosen_classes or self._all_class_names()

    @property
    def times(self) -> np.ndarray:
        """(len(numbers),) each frame's seconds since the whole video's first frame. They never go back."""
        steps = np.arange(self.first - 1, self.last) if self.steps is None else self.steps[self.first - 1 : self.last]
        return steps / self.fps

    def time_of(self, number: int) -> float:
        return float(number - 1 if self.steps is None else self.steps[number - 1]) / self.fps

    def timed_frames(self, start: int | None = None) -> Iterator[Frame]:
        """Each frame in order, from frame `start` on. After the last, `FramesLost` says if the file lacks some."""
        numbers = range(max(self.first, start or 0), self.last + 1)
        images = self._footage().images(numbers)

        def frames() -> Iterator[Frame]:
            for number, image in zip(numbers, images, strict=True):
                yield Frame(number, self.time_of(number), image)
            self.refuse_lost_frames()

        return frames()

    def frames(self) -> Iterator[tuple[int, np.ndarray]]:
        """Each frame's number and its (H, W, 3) BGR uint8 image, in order."""
        return ((frame.number, frame.image) for frame in self.timed_frames())

    def some_frames(self, numbers: Iterable[int]) -> Iterator[tuple[int, np.ndarray]]:
        """As `frames`, for these rising numbers."""
        numbers = list(dict.fromkeys(map(int, numbers)))
        return zip(numbers, self._footage().images(numbers), strict=True)

    def read_frame(self, number: int) -> np.ndarray:
        """(H, W, 3) BGR uint8. A video is decoded from the key frame before it. Threads may call this at once."""
        if number not in self.numbers:
            raise UtopiaError(f"{self.name} has frames {self.first} to {self.last}, so there is no frame {number}.")
        (image,) = self._footage().images([number])
        return image

    def refuse_lost_frames(self) -> None:
        """Raise `FramesLost` if the video's file is known to lack frames among these."""
        if isinstance(self.footage, VideoFile):
            self.footage.refuse_lost_frames(self.first, self.last)

    def fingerprint(self, last: int | None = None) -> str:
        """Tells this footage from any other, wherever it is stored. Images after frame `last` do not count."""
        return self._footage().fingerprint(self.last if last is None else last).hex()

    def labels(self) -> Labels:
        """Read the labels of these frames. Each call reads the file, or for MOTSynth maps its cache."""
        if self.listed:
            labels = self.listed.read(self.rules)
        elif self.label_file is None or not self.has_labels:
            place = self.label_file or "a sequence folder with gt/gt.txt"
            raise UtopiaError(f"{self.path} has no labels. They are needed here: expected {place}.")
        elif self.rules == MOTSYNTH:
            labels = read_cached_labels(self.label_file, self.rules, self.length)
        else:
            names = self.footage.numbers_in_names() if isinstance(self.footage, ImageFolder) else None
            labels = read_labels(self.label_file, self.rules, self.length, names, self.stated_size)
        if self.chosen_classes:
            classes = self._class_indices(self.chosen_classes)
            if classes != list(range(len(self._all_class_names()))):  # choosing all would copy mapped labels
                labels = labels.of_classes(classes)
        return labels.between(self.first, self.last)

    def labelled_numbers(self) -> list[int]:
        """The frames that the labels cover, with or without a box."""
        if self.listed is None:
            return list(self.numbers)
        return [number for number in self.listed.numbers.tolist() if number in self.numbers]

    def labelled_part(self) -> Sequence:
        """Where the labels skip frames, as TAO's do: the others alone, numbered from 1, and at their own times."""
        numbers = np.array(self.labelled_numbers())
        if self.listed is None or (count := len(numbers)) == len(self.numbers):
            return self
        if not count:
            raise UtopiaError(f"{self.name} has no labelled frame from {self.first} to {self.last}.")
        timing = Timing.of(self.times[numbers - self.first], nominal_fps=self.fps)
        if images := self.listed.images:
            kept = np.isin(self.listed.numbers, numbers)
            images = replace(images, names=tuple(itertools.compress(images.names, kept)))
        listed = self.listed.renumbered(numbers, np.arange(1, count + 1))
        part = replace(self, first=1, last=count, length=count, footage=images, listed=listed)
        return replace(part, fps=timing.fps or self.fps, steps=timing.steps)

    def with_labels(self, path: Path, is_alone: bool = True) -> Sequence | None:
        """With the labels that a CVAT export, a COCO-video file or a YOLO folder has for this video, or else None.

        Unless it `is_alone`, the last two must call it by its name.
        """
        if not (found := find_labels(path, self.name, self._footage(), is_alone)):
            return None
        return replace(self, rules=found[0], listed=found[1], label_file=path, chosen_classes=None)

    def cut(self, first: int | None, last: int | None) -> Sequence:
        """Frames `first` to `last`, under their own numbers. None leaves that end as it is."""
        first, last = self.first if first is None else first, self.last if last is None else last
        if not self.first <= first <= last or (self.length is not None and last > self.last):
            raise UtopiaError(
                f"Cannot take frames {first}:{last} of {self.name}, which has frames {self.first}:{self.last}."
            )
        return replace(self, first=first, last=last)

    def half(self, which: str) -> Sequence:
        """The "first" or "second" half. Of N frames the first half has N // 2 + 1, as is usual for MOT17."""
        if which not in ("first", "second"):
            raise UtopiaError(f"A half is 'first' or 'second', not {which!r}.")
        middle = self.first + len(self.numbers) // 2
        if which == "second" and middle == self.last:
            raise UtopiaError(f"{self.name} has too few frames to have a second half.")
        return self.cut(None, middle) if which == "first" else self.cut(middle + 1, None)

    def with_classes(self, names: Iterable[str]) -> Sequence:
        """Keep the labels of these classes only, numbered in this order. "person" and "pedestrian" are one class."""
        names = tuple(names)
        self._class_indices(names)
        return replace(self, chosen_classes=names)

    def with_rules(self, name: str) -> Sequence:
        return replace(self, rules=rules_named(name))

    def _all_class_names(self) -> tuple[str, ...]:
        if self.listed and self.rules.class_names is None:
            return self.listed.class_names
        return read_class_names(self.label_file or self.path, self.rules)

    def _class_indices(self, names: tuple[str, ...]) -> list[int]:
        return class_indices(names, self._all_class_names(), f"the labels of {self.name}")

    def _footage(self) -> ImageFolder | VideoFile:
        if self.footage is None:
            raise UtopiaError(f"{self.path} has no frames, and they are needed here. Add its folder of images.")
        return self.footage


def refuse_repeated_names(sequences: Iterable[Sequence]) -> None:
    """Files and scores go by a sequence's name."""
    if repeated := [name for name, count in Counter(each.name for each in sequences).items() if count > 1]:
        raise UtopiaError(f"Two sequences are both called {repeated[0]}, so their results would clash. Rename one.")
