"""Showing a network every scene the same way up: with the floor, wherever the video has it, at the bottom."""

import numpy as np

from utopia.tracking.filters import BOTTOM, HEIGHT, LEFT, RIGHT, TOP, WIDTH, X, Y
from utopia.tracking.learned.cues import Cue

_AXES_SWAPPED = {X: Y, Y: X, WIDTH: HEIGHT, HEIGHT: WIDTH}
# For each floor, the picture's channel that plays the part of each of a network's.
_PARTS: dict[int, dict[int, int]] = {
    BOTTOM: {},
    TOP: {TOP: BOTTOM, BOTTOM: TOP},
    RIGHT: {LEFT: TOP, TOP: LEFT, RIGHT: BOTTOM, BOTTOM: RIGHT} | _AXES_SWAPPED,
    LEFT: {LEFT: TOP, TOP: RIGHT, RIGHT: BOTTOM, BOTTOM: LEFT} | _AXES_SWAPPED,
}
FLOORS = tuple(_PARTS)


def upright_order(names: list[Cue], floor: int) -> np.ndarray:
    """For each of a network's inputs or outputs, the place of the picture's one that plays its part."""
    parts, places = _PARTS[floor], {name: place for place, name in enumerate(names)}
    return np.array(
        [places[name._replace(channel=parts[name.channel]) if name.channel in parts else name] for name in names]
    )
