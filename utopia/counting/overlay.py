"""Drawing the regions and their running counts on frames."""

import cv2
import numpy as np

from utopia.counting.crossings import boundaries_of
from utopia.counting.regions import Regions
from utopia.counting.running import RunningCount
from utopia.rows import Rows

_LINE, _ZONE, _ARENA = (0, 215, 255), (255, 220, 90), (255, 255, 255)  # BGR
_FONT = cv2.FONT_HERSHEY_SIMPLEX


class RegionOverlay:
    """Give `add` every frame in order, and call `draw` on those that are to be shown."""

    def __init__(self, regions: Regions, lost_seconds: float) -> None:
        self._arena = regions.arena
        self.counts = {name: RunningCount(each, lost_seconds) for name, each in boundaries_of(regions).items()}

    def add(self, tracks: Rows, seconds: float) -> None:
        for each in self.counts.values():
            each.add(tracks, seconds)

    def draw(self, image: np.ndarray) -> np.ndarray:
        """Draws in place on the (H, W, 3) BGR image. A line's arrow points `in`."""
        height, width = image.shape[:2]
        thickness, letters = max(1, round(min(height, width) / 360)), max(11, round(min(height, width) / 36))
        if self._arena is not None:
            _draw_outline(image, self._arena, _ARENA, thickness)
        captions = []
        for name, each in self.counts.items():
            corners, text = each.boundary.corners, f"{name}  in {each.inward:,}  out {each.outward:,}"
            seen = np.clip(corners, 0, [width, height])
            if each.boundary.zone is not None:
                _draw_outline(image, corners, _ZONE, thickness)
                captions.append((f"{text}  inside {each.inside}", seen[seen.sum(axis=1).argmin()], _ZONE))
                continue
            _draw_outline(image, corners, _LINE, thickness)
            _draw_arrow(image, corners, 1.6 * letters, thickness)
            captions.append((text, seen[seen.sum(axis=1).argmin()], _LINE))
        taken: list[tuple[int, int, int]] = []
        scale, weight, tall = letters / 30, max(1, round(letters / 20)), round(1.5 * letters)
        for text, (x, y), colour in captions:
            wide = cv2.getTextSize(text, _FONT, scale, weight)[0][0] + tall // 2
            left, top = max(min(round(x), width - wide), 0), max(round(y) - tall - thickness, 0)
            while any(abs(top - row) < tall and start < left + wide and left < end for start, end, row in taken):
                top += tall
            top = min(top, height - tall)
            taken.append((left, left + wide, top))
            cv2.rectangle(image, (left, top, wide, tall), (30, 30, 30), cv2.FILLED)
            cv2.putText(image, text, (left + tall // 4, top + tall * 3 // 4), _FONT, scale, colour, weight, cv2.LINE_AA)
        return image


def _draw_outline(image: np.ndarray, corners: np.ndarray, colour: tuple[int, int, int], thickness: int) -> None:
    for shade, weight in (((0, 0, 0), thickness + 2), (colour, thickness)):  # so that it shows on light footage too
        cv2.polylines(image, [corners.round().astype(np.int32)], True, shade, weight, cv2.LINE_AA)


def _draw_arrow(image: np.ndarray, ends: np.ndarray, length: float, thickness: int) -> None:
    _, start, end = cv2.clipLine((0, 0, image.shape[1], image.shape[0]), *ends.round().astype(int).tolist())
    middle, along = np.add(start, end) / 2, (ends[1] - ends[0]) / np.linalg.norm(ends[1] - ends[0])
    tail, tip = np.array([middle, middle + length * along[::-1] * [-1, 1]]).round().astype(int).tolist()
    for shade, weight in (((0, 0, 0), thickness + 2), (_LINE, thickness)):
        cv2.arrowedLine(image, tail, tip, shade, weight, cv2.LINE_AA, tipLength=0.35)
