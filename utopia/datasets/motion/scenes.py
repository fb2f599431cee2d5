"""Generated clips: a kind of motion, a camera, a frame rate and a detector, each drawn at random."""

from dataclasses import replace
from typing import TypeVar

import numpy as np

from utopia.datasets.draws import log_uniform
from utopia.datasets.motion import plane
from utopia.datasets.motion.clips import labelled_clip
from utopia.datasets.motion.floor import along_a_road, on_a_floor
from utopia.datasets.motion.paths import Paths, drift, filmed, with_newcomers
from utopia.datasets.motion.simulated_detector import SimulatedDetector, detect
from utopia.tracking.clip import Clip

RATE_SHARES = {2: 5, 3: 2, 5: 7, 7: 4, 10: 9, 14: 10, 20: 19, 25: 16, 30: 22, 60: 4, 120: 2}
KIND_SHARES = dict(walkers=22, dancers=18, vehicles=2, road=11, animals=20, streams=9, thrown=7, adrift=11)
ON_A_FLOOR = ("walkers", "dancers", "vehicles")
CLIP_SECONDS = 12
Choice = TypeVar("Choice")


def generate_clip(seed: int) -> Clip:
    """A labelled clip. Dances last longer, and clips at high rates less long."""
    rng = np.random.default_rng(seed)
    kind, fps = _draw(rng, KIND_SHARES), float(_draw(rng, RATE_SHARES))
    length = round(CLIP_SECONDS * min(max(fps, 7), 25) * (1.4 if kind == "dancers" else 1))
    paths = _paths(rng, kind, length, fps)
    # Motion with no floor is drawn in frames, and so are its camera and its detector.
    pace = fps if paths.upright else 25
    if rng.random() < dict(streams=0.7, vehicles=0.7, adrift=0.6, walkers=0.2).get(kind, 0):
        paths = with_newcomers(rng, paths, pace)
    still = rng.random() < (0.42 if paths.upright else 0.6)
    paths, maps = filmed(rng, paths, pace, still, whips=rng.random() < (0.04 if kind == "dancers" else 0.12))
    frames = detect(rng, paths, pace, SimulatedDetector.draw(rng, kind))

    lost = (rng.random(len(frames)) < 0.05) * rng.integers(1, 14, len(frames)) * (rng.random() < 0.12 and fps > 5)
    numbers = (1 + lost).cumsum() - 1
    numbers = numbers[numbers < len(frames)]
    cameras = None
    # Without frames or a file, the tracker is not told that the camera moves.
    if rng.random() < dict(dancers=0.8, walkers=0.6).get(kind, 0.3):
        cameras = (maps[numbers] @ np.linalg.inv(maps[np.r_[numbers[0], numbers[:-1]]]))[:, :2]
        cameras[..., 2] *= 1 + log_uniform(rng, 0.02, 0.2) * drift(rng, (len(cameras), 2), 0.3 * fps)
        cameras[..., 2] += log_uniform(rng, 0.01, 0.6) * drift(rng, (len(cameras), 2), 0.1 * fps)
    return labelled_clip([frames[number] for number in numbers], cameras, fps, numbers / fps if lost.any() else None)


def _paths(rng: np.random.Generator, kind: str, frames: int, fps: float) -> Paths:
    if kind in ON_A_FLOOR:
        return on_a_floor(rng, frames, fps, kind)
    if kind == "road":
        return along_a_road(rng, frames, fps)
    paths: Paths = getattr(plane, kind)(rng, 200)
    # Things fall in every direction.
    if rng.random() < 0.5:
        paths = replace(paths, boxes=paths.boxes[..., [1, 0, 3, 2]], view=paths.view[::-1])
    return paths


def _draw(rng: np.random.Generator, shares: dict[Choice, int]) -> Choice:
    weights = np.array(list(shares.values()))
    return list(shares)[rng.choice(len(shares), p=weights / weights.sum())]
