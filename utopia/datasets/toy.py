"""Generated video in two looks: walkers and carts that cross each other and pass behind posts."""

import colorsys
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from mmdet.registry import DATASETS
from numpy.random import Generator

from utopia.errors import UtopiaError
from utopia.formats.sequences import Sequence, open_sequence, write_sequence
from utopia.rows import Rows

CLASSES = ("walker", "cart")
LOOKS = ("day", "night")
WIDTH, HEIGHT, FPS = 192, 128, 15
OBJECTS, POSTS = 7, 2
SIZES = np.array([[13, 30], [27, 19]])  # width and height of each class, in pixels
Colour = tuple[float, float, float]


def _colour(hue: float, saturation: float, value: float) -> Colour:
    return colorsys.hsv_to_rgb(hue % 1, saturation, 255 * value)


@dataclass(frozen=True)
class _Mover:
    kind: int
    boxes: np.ndarray  # (frames, 4)
    upper: Colour
    lower: Colour

    def draw(self, canvas: np.ndarray, frame: int) -> None:
        corner, size = self.boxes[frame, :2], self.boxes[frame, 2:] - self.boxes[frame, :2]

        def at(across: float, down: float) -> list[int]:
            return np.rint(corner + size * (across, down) - 0.5).astype(int).tolist()

        if self.kind == 0:
            stride = 0.3 * np.sin(frame * 0.8 + size[1])
            for foot in (0.5 - stride, 0.5 + stride):
                cv2.line(canvas, at(0.5, 0.6), at(foot, 0.95), self.lower, 3)
            cv2.rectangle(canvas, at(0.05, 0.27), at(0.95, 0.62), self.upper, cv2.FILLED)
            cv2.circle(canvas, at(0.5, 0.13), round(0.13 * size[1]), (140, 170, 225), cv2.FILLED)
        else:
            cv2.rectangle(canvas, at(0.2, 0), at(0.8, 0.35), self.lower, cv2.FILLED)
            cv2.rectangle(canvas, at(0, 0.35), at(1, 0.75), self.upper, cv2.FILLED)
            for axle in (0.22, 0.78):
                cv2.circle(canvas, at(axle, 0.82), round(0.18 * size[1]), (30, 30, 30), cv2.FILLED)


def _movers(rng: Generator, frames: int) -> list[_Mover]:
    movers, first_hue = [], rng.random()
    for index in range(OBJECTS):
        kind = int(index % 3 == 2)
        size = SIZES[kind] * rng.uniform(0.85, 1.15)
        room = np.array([WIDTH, HEIGHT]) - size
        heading = rng.uniform(0, 2 * np.pi) + rng.normal(0, 0.08, frames).cumsum()
        travel = rng.uniform(1.2, 2.6) * np.c_[np.cos(heading), 0.6 * np.sin(heading)].cumsum(axis=0)
        # Folding the path back at the edges makes it bounce.
        corners = np.abs((rng.uniform(0, room) + travel + room) % (2 * room) - room)
        upper, lower = (
            _colour(first_hue + index / OBJECTS, 0.85, 0.9),
            _colour(rng.random(), 0.8, rng.uniform(0.4, 0.9)),
        )
        movers.append(_Mover(kind, np.c_[corners, corners + size], upper, lower))
    return movers


def _blotches(rng: Generator, cell: int, channels: int) -> np.ndarray:
    """Smooth noise (HEIGHT, WIDTH, channels) with features of about ``cell`` pixels."""
    coarse = rng.standard_normal((HEIGHT // cell + 1, WIDTH // cell + 1, channels))
    return cv2.resize(coarse, (WIDTH, HEIGHT), interpolation=cv2.INTER_CUBIC).reshape(HEIGHT, WIDTH, channels)


def _ground(rng: Generator) -> np.ndarray:
    ground = rng.uniform(135, 175, 3) + 8 * _blotches(rng, 32, 3) + 5 * _blotches(rng, 4, 1)
    for _ in range(4):
        ends = rng.integers((WIDTH, HEIGHT), size=(2, 2)).tolist()
        cv2.line(ground, ends[0], ends[1], (rng.uniform(110, 210),) * 3, 2)
    return ground


def _at_night(day: np.ndarray, rng: Generator, frame: int) -> np.ndarray:
    """Darkness and rain, lifted under a lamp that sweeps the scene."""
    rows, columns = np.mgrid[:HEIGHT, :WIDTH]
    lamp = np.exp(-(((columns - WIDTH * (0.5 + 0.4 * np.sin(frame / 17))) / 55) ** 2))[..., None]
    night = day * (lamp * 0.9 + (1 - lamp) * np.array([0.36, 0.22, 0.18]))
    streaks = cv2.blur((rng.random(rows.shape) < 0.047).astype(float), (1, 7))[..., None]
    return night + (1 - lamp) * 420 * streaks


def toy_video(look: str, seed: int, frames: int) -> tuple[list[np.ndarray], Rows]:
    """The BGR frames and the labels of one video. Hidden objects stay labelled, as in MOT17."""
    if look not in LOOKS:
        raise UtopiaError(f"A toy video's look is one of {', '.join(LOOKS)}, not '{look}'.")
    rng = np.random.default_rng([LOOKS.index(look), seed])
    movers, ground, posts = _movers(rng, frames), _ground(rng), rng.integers(20, WIDTH - 20, POSTS).tolist()
    images, labels = [], []
    for frame in range(frames):
        canvas = ground.copy()
        for mover in sorted(movers, key=lambda mover: mover.boxes[frame, 3]):
            mover.draw(canvas, frame)
        for left in posts:
            canvas[:, left : left + 5] = 95
        canvas = _at_night(canvas, rng, frame) if look == "night" else canvas
        images.append((canvas + rng.normal(0, 2, canvas.shape)).clip(0, 255).astype(np.uint8))
        tracks = [[*mover.boxes[frame], index, 1, mover.kind, 0] for index, mover in enumerate(movers, 1)]
        labels.append(Rows.from_tracks(frame + 1, np.array(tracks)))
    return images, Rows.concatenate(labels)


@DATASETS.register_module(name="ToyVideos")
def toy_videos(path: str, look: str, first_seed: int, count: int, frames: int) -> list[Sequence]:
    """``count`` videos in MOTChallenge's layout under ``path``, which are written when first asked for."""
    sequences = []
    for seed in range(first_seed, first_seed + count):
        folder = Path(path, f"{look}-{seed:03d}-{frames}")
        if not folder.exists():
            try:
                write_sequence(folder, *toy_video(look, seed, frames), FPS, CLASSES)
            except (OSError, UtopiaError):
                # Another rank may have written it in the meantime.
                if not folder.exists():
                    raise
        sequences.append(open_sequence(folder))
    return sequences
