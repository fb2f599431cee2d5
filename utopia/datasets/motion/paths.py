"""Generated motion: where objects truly are, and what a moving camera does to that."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.signal import lfilter

from utopia.datasets.draws import log_uniform


@dataclass(frozen=True)
class Paths:
    """N objects over F frames.

    Attributes:
        boxes: (F, N, 4) `x1 y1 x2 y2` in pixels, whether in view or not.
        depths: (F, N), distance from the camera; infinite for an object that is behind it or not there.
        view: (2,) the picture's width and height in pixels.
        upright: Whether the objects stand on a floor at the picture's bottom.
    """

    boxes: np.ndarray
    depths: np.ndarray
    view: np.ndarray
    upright: bool = False


def drift(rng: np.random.Generator, shape: tuple[int, ...], frames: float, smooth: bool = False) -> np.ndarray:
    """Noise of unit variance along axis 0 that forgets in about `frames` steps. `smooth` gives it a velocity."""
    keep, lead = np.exp(-1 / frames), min(int(4 * frames), 400) + 1
    noise = rng.standard_normal((shape[0] + lead, *shape[1:]))
    noise[0] /= np.sqrt(1 - keep**2)
    noise = lfilter([np.sqrt(1 - keep**2)], [1, -keep], noise, axis=0)
    if smooth:
        noise = lfilter([(1 - keep**2) / np.sqrt(1 + keep**2)], [1, -keep], noise, axis=0)
    return noise[lead:]


def eased(progress: np.ndarray) -> np.ndarray:
    """From 0 to 1, starting and ending at rest."""
    progress = progress.clip(0, 1)
    return progress**2 * (3 - 2 * progress)


def with_newcomers(rng: np.random.Generator, paths: Paths, fps: float) -> Paths:
    """Soon after some objects leave the picture, look-alikes come in where they left, as at a door or on a road."""
    centres = (paths.boxes[..., :2] + paths.boxes[..., 2:]) / 2
    in_view = ((centres > 0) & (centres < paths.view)).all(axis=2) & np.isfinite(paths.depths)
    frames, leavers = (in_view[:-1] & ~in_view[1:]).nonzero()
    boxes, depths = [paths.boxes], [paths.depths]
    for index in rng.permutation(len(frames))[:8]:
        turn, leaver = frames[index] + log_uniform(rng, 0.1, 2) * fps, leavers[index]
        source = np.rint(frames[index] - (np.arange(len(centres)) - turn) * rng.lognormal(0, 0.15)).astype(int)
        exists = (source >= 0) & (source < len(centres))
        twin, depth = (values[source * exists, leaver] for values in (paths.boxes, paths.depths))
        sides = np.tile(twin[:, 2:] - twin[:, :2], 2)
        boxes.append((twin + sides * rng.normal(0, log_uniform(rng, 0.01, 0.2), 4).clip(-0.3, 0.3))[:, None])
        depths.append(np.where(exists, depth, np.inf)[:, None])
    return replace(paths, boxes=np.concatenate(boxes, axis=1), depths=np.concatenate(depths, axis=1))


def filmed(rng: np.random.Generator, paths: Paths, fps: float, still: bool, whips: bool) -> tuple[Paths, np.ndarray]:
    """Pan, shake and zoom, and with `whips` swing and zoom suddenly: the moved paths, and each frame's (3, 3) map."""
    frames, unit = len(paths.boxes), paths.view.max() / 1920
    shift, zoom = np.zeros((frames, 2)), np.zeros(frames)
    if not still:
        pan = drift(rng, (frames, 2), rng.uniform(0.5, 2) * fps, smooth=True) * log_uniform(rng, 10, 300)
        shift += pan * [1, 0.15 if paths.upright else 1]
        shift += drift(rng, (frames, 2), rng.uniform(0.05, 0.2) * fps, smooth=True) * log_uniform(rng, 0.5, 14)
        jolts = rng.normal(0, log_uniform(rng, 3, 30), (frames, 2)) * (
            rng.random((frames, 1)) < rng.uniform(-0.1, 0.05)
        )
        shift += lfilter([1], [1, -0.95], jolts, axis=0)
        zoom += drift(rng, (frames,), 1.5 * fps, smooth=True) * log_uniform(rng, 0.003, 0.12)
    way = rng.choice([-1, 1])
    for start in np.sort(rng.uniform(0, frames, rng.integers(1, 4) * whips)):
        progress, way = eased((np.arange(frames) - start) / max(log_uniform(rng, 0.3, 1.5) * fps, 6)), -way
        if rng.random() < 0.5:
            zoom += way * rng.uniform(0.2, 0.9) * progress
        else:
            shift += way * log_uniform(rng, 100, 800) * progress[:, None] * [1, rng.normal(0, 0.3)]
    maps = np.tile(np.eye(3), (frames, 1, 1))
    maps[:, 0, 0] = maps[:, 1, 1] = zoom = np.exp(zoom)
    maps[:, :2, 2] = shift = shift * unit + paths.view / 2 * (1 - zoom[:, None])
    return replace(paths, boxes=paths.boxes * zoom[:, None, None] + np.tile(shift, 2)[:, None]), maps
