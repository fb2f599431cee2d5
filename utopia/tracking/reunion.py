"""How likely it is that an individual which was lost there and then is the one that turns up here and now."""

from typing import NamedTuple

import numpy as np

# An object keeps its velocity for about this long.
COASTING_SECONDS = 0.4
# The share of lost objects that turn up where they vanished, however long it has been, as at a nest or a door.
STAYING_SHARE = 0.05
OTHER_CLASS_COST, MOST_APPEARANCE = 3.0, 12.0
# Boxes of one object differ in the log of their size by about this much.
SIZE_SPREAD = 0.25


class Sightings(NamedTuple):
    """Where K objects were last or first seen.

    Attributes:
        times: (K,) seconds.
        places, velocities: (K, 2) of the centres, in pixels and pixels a second.
        sizes: (K,) the boxes' diagonals, in pixels.
        classes: (K,).
    """

    times: np.ndarray
    places: np.ndarray
    velocities: np.ndarray
    sizes: np.ndarray
    classes: np.ndarray

    def take(self, indices: np.ndarray | slice) -> "Sightings":
        return Sightings(*(values[indices] for values in self))


def reunion_costs(lost: Sightings, found: Sightings, speed: float, extent: float) -> np.ndarray:
    """(L, F) minus the log likelihood of each link, against that of turning up anywhere.

    Args:
        speed: The usual one of this video's objects, in pixels a second.
        extent: The width of the ground that they cover, in pixels.
    """
    seconds = np.abs(found.times - lost.times[:, None])
    size, apart = (lost.sizes[:, None] + found.sizes) / 2, found.places - lost.places[:, None]
    coasting = COASTING_SECONDS * (1 - np.exp(-seconds / (2 * COASTING_SECONDS)))
    off_course = apart - (lost.velocities[:, None] + found.velocities) * coasting[..., None]
    speeds = (np.hypot(*lost.velocities.T)[:, None] + np.hypot(*found.velocities.T) + speed) / 3
    extent = np.maximum(extent, size)
    spread = np.minimum(0.15 * size + (0.4 * speeds + 0.3 * size) * seconds, extent / 2)

    def density(offsets: np.ndarray, scale: np.ndarray) -> np.ndarray:
        return (extent / scale) ** 2 / (2 * np.pi) * (1 + (offsets**2).sum(axis=2) / (4 * scale**2)) ** -3

    likelihood = (1 - STAYING_SHARE) * density(off_course, spread) + STAYING_SHARE * density(apart, size / 2)
    resized = 2 * np.log1p((np.log(found.sizes / lost.sizes[:, None]) / SIZE_SPREAD) ** 2 / 3)
    return resized + OTHER_CLASS_COST * (lost.classes[:, None] != found.classes) - np.log(likelihood)
