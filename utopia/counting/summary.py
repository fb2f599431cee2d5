"""One row for each identity: when it was seen, how far it went, and how fast."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from utopia.geometry import to_centres
from utopia.rows import Rows

COLUMNS = ("id", "class", "first_seconds", "last_seconds", "boxes", "path_pixels", "mean_pixels_per_second")


@dataclass(slots=True)
class _Journey:
    class_index: int
    first: float
    last: float
    centre: list[float]
    boxes: int = 0
    length: float = 0.0


class Summary:
    """A path runs from centre to centre, and straight across the frames in which its object is hidden."""

    def __init__(self) -> None:
        self._journeys: dict[int, _Journey] = {}

    def add(self, tracks: Rows, seconds: float) -> None:
        """Take the next frame."""
        centres = to_centres(tracks.boxes)[:, :2].tolist()
        for identity, index, centre in zip(tracks.ids.tolist(), tracks.classes.tolist(), centres, strict=True):
            if (journey := self._journeys.get(identity)) is None:
                journey = self._journeys[identity] = _Journey(index, seconds, seconds, centre)
            journey.length += math.dist(journey.centre, centre)
            journey.class_index, journey.last, journey.centre, journey.boxes = index, seconds, centre, journey.boxes + 1

    def rows(self, class_names: Sequence[str]) -> Iterator[tuple[str | float, ...]]:
        """As `COLUMNS`. An identity that was seen only once has no speed."""
        for identity, each in sorted(self._journeys.items()):
            speed = each.length / (each.last - each.first) if each.last > each.first else math.nan
            yield identity, class_names[each.class_index], each.first, each.last, each.boxes, each.length, speed
