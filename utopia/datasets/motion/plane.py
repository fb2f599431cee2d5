"""Generated motion with no floor: animals, streams of like things, things thrown, and things adrift.

Places are complex numbers in body lengths. Paces are drawn in frames, so that any frame rate meets any of them.
"""

import numpy as np
from scipy.signal import lfilter
from scipy.special import expit

from utopia.datasets.draws import log_uniform
from utopia.datasets.motion.paths import Paths, drift

MOST_OBJECTS = 60


def animals(rng: np.random.Generator, frames: int) -> Paths:
    """Long bodies that dart, glide, rest, turn and gather, in a tank or passing through the picture."""
    count, enclosed = int(log_uniform(rng, 2, 28)), rng.random() < 0.6
    shape, view = (frames, count), _view(rng, (np.sqrt(count) + 1) * log_uniform(rng, 1.1, 5))
    beats = rng.random(shape) < (chance := log_uniform(rng, 0.05, 0.6))
    glide = rng.uniform(0.3, 0.9)
    thrust = lfilter([1 - glide], [1, -glide], beats * rng.lognormal(0, 0.4, shape) / chance, axis=0)
    awake = expit(4 * (drift(rng, shape, log_uniform(rng, 10, 80), smooth=True) + rng.uniform(-0.5, 2.5)))
    speeds = log_uniform(rng, 0.02, 0.35) * awake * (1 + rng.uniform(0, 1) * (thrust - 1))
    speeds *= np.exp(rng.uniform(0.1, 0.6) * drift(rng, shape, 20, smooth=True))
    leaps = rng.exponential(0.8, shape) * (rng.random(shape) < rng.uniform(-0.01, 0.01))
    turns = log_uniform(rng, 0.01, 0.15) * drift(rng, shape, log_uniform(rng, 1, 15))
    turns += beats * rng.standard_t(3, shape) * log_uniform(rng, 0.01, 0.12) / np.sqrt(chance)
    turns = turns * (0.2 + 0.8 * awake) + leaps * rng.normal(0, 1, shape)
    currents = drift(rng, (frames, 2), 30, smooth=True) @ [1, 1j] * speeds.mean() * rng.random() * (not enclosed)
    pull, school, room = rng.uniform(-0.03, 0.1), max(rng.uniform(-0.1, 0.15), 0), rng.uniform(0, 0.8)

    place = rng.uniform(0.1, 0.9, count) * view[0] + 1j * rng.uniform(0.1, 0.9, count) * view[1]
    heading, places, headings = np.exp(2j * np.pi * rng.random(count)), [], []
    low, high = (0.4, view - 0.4) if enclosed else (-0.35 * view.min(), view + 0.35 * view.min())
    for turn, speed, current in zip(turns, speeds + leaps, currents, strict=True):
        apart = place - place[:, None]
        lengths = np.abs(apart) + 1e-6
        near = np.exp(-lengths / 3)
        wish = (near * (pull * apart / lengths + school * heading)).sum(axis=1) / near.sum(axis=1)
        inside = place.real.clip(low + 1, high[0] - 1) + 1j * place.imag.clip(low + 1, high[1] - 1)
        heading = heading * np.exp(1j * turn) + wish + (inside - place) * min(speed.mean() * 3 + 0.05, 0.6)
        heading /= np.abs(heading)
        place = place + current + speed * heading - 0.2 * (apart / lengths * (room - lengths).clip(0)).sum(axis=1)
        place = place.real.clip(low, high[0]) + 1j * place.imag.clip(low, high[1])
        places.append(place)
        headings.append(heading)
    wag = log_uniform(rng, 0.01, 0.25) * drift(rng, shape, 1.2) * np.minimum(thrust, 2) * awake
    facing = np.array(headings) * np.exp(1j * wag)
    breadth = log_uniform(rng, 0.15, 0.9) * np.exp(log_uniform(rng, 0.02, 0.3) * drift(rng, shape, 2) + np.abs(wag))
    sides = np.hypot(np.abs(_pairs(facing)), breadth[..., None] * np.abs(_pairs(facing * 1j)))
    sides *= rng.lognormal(0, log_uniform(rng, 0.03, 0.3 if enclosed else 0.6), count)[:, None]
    # One that has been well out of sight comes back as a stranger.
    away = (np.abs(_pairs(np.array(places)) - view / 2) - view / 2).max(axis=2) > 0.7
    lives = (np.diff(away.astype(int), axis=0, prepend=0) > 0).cumsum(axis=0) * count + np.arange(count)
    each_life = np.unique(lives)[:MOST_OBJECTS]
    whose = each_life % count
    there = lives[:, whose] == each_life
    return _pictured(rng, np.array(places)[:, whose], sides[:, whose], view, there)


def streams(rng: np.random.Generator, frames: int) -> Paths:
    """Like things in lanes at any angle, as on a belt or a road. They may stop and go, and some stand beside."""
    speed, lanes = log_uniform(rng, 0.02, 2.5), int(log_uniform(rng, 1, 6))
    view = _view(rng, max(log_uniform(rng, 6, 25), speed * rng.uniform(10, 30)))
    way = np.exp(1j * (rng.uniform(0, 2 * np.pi) if rng.random() < 0.4 else np.pi / 2 * rng.integers(4)))
    breadth, regular, span = log_uniform(rng, 0.3, 1.3), rng.random() < 0.45, np.hypot(*view) + 2
    spacing = max(log_uniform(rng, 1.15, 3 if regular else 10), speed * rng.uniform(1.6, 4))
    stops, lane_width, places = rng.random() < 0.35, breadth * log_uniform(rng, 0.7, 3), []
    starts_full = rng.random() < 0.5 and spacing > 2.4 * speed
    for lane in range(lanes):
        pace = speed * rng.lognormal(0, 0.15) * np.exp(log_uniform(rng, 0.005, 0.15) * drift(rng, (frames,), 30, True))
        if stops:
            pace *= expit(5 * (drift(rng, (frames,), log_uniform(rng, 15, 60), smooth=True) + 0.4))
        count = MOST_OBJECTS // lanes
        gaps = spacing + (0 if regular else rng.exponential(spacing, count)) + np.zeros(count)
        delays = np.arange(count) * rng.uniform(0, 4) * stops
        along = np.interp(np.arange(frames)[:, None] - delays, np.arange(frames), pace.cumsum())
        along += (starts_full - 0.5) * span - gaps.cumsum() + rng.uniform(0, spacing)
        aside = (lane - lanes / 2 + 0.5) * lane_width + log_uniform(rng, 0.003, 0.15) * drift(
            rng, along.shape, 40, True
        )
        places.append(along * rng.choice([1, -1]) + 1j * aside)
    standing = rng.poisson(4) * (rng.random() < 0.35)
    spots = rng.permutation(12)[:standing] * max(span / 12, 1.2) - span / 2 + 1j * rng.normal(0, breadth)
    every = np.concatenate([*places, np.tile(spots, (frames, 1))], axis=1) * way + view @ [0.5, 0.5j]
    sides = np.abs(_pairs(way)) + breadth * np.abs(_pairs(way * 1j))
    sides = sides * rng.lognormal(0, log_uniform(rng, 0.003, 0.2), (every.shape[1], 2)) * np.ones((frames, 1, 1))
    return _pictured(rng, every, sides, view)


def thrown(rng: np.random.Generator, frames: int) -> Paths:
    """Round things that fly, fall, bounce and are struck, a few or many at once."""
    count, speed = int(log_uniform(rng, 2, 40)), log_uniform(rng, 0.15, 3.5)
    view = _view(rng, speed * log_uniform(rng, 20, 140) + 6)
    gravity, bounce = 1j * speed**2 / view[1] * log_uniform(rng, 0.2, 3), rng.uniform(-0.6, 0.9)
    launches, strikes = rng.uniform(-20, frames - 10, count), rng.uniform(-0.02, 0.02)
    edge = np.exp(2j * np.pi * (rng.random() + rng.uniform(0, 1) * rng.random(count)))
    place = view @ [0.5, 0.5j] + (edge.real * view[0] + 1j * edge.imag * view[1]) * rng.uniform(0.1, 0.7)
    velocity = -edge * speed * np.exp(rng.normal(0, 0.25, count) + 1j * rng.normal(0, 0.4, count)) - 0.3j * speed
    places, drag = [], log_uniform(rng, 0.001, 0.03)
    for frame in range(frames):
        flying = frame > launches
        velocity = np.where(flying, velocity * (1 - drag) + gravity, velocity)
        velocity = np.where(rng.random(count) < strikes, speed * np.exp(2j * np.pi * rng.random(count)), velocity)
        landed = (place.imag > 0.9 * view[1]) & (velocity.imag > 0) & (bounce > 0.3)
        velocity = np.where(landed, velocity.real - 1j * bounce * velocity.imag, velocity)
        places.append(place := place + velocity * flying)
    age = np.arange(frames)[:, None] - launches
    sizes = np.exp(rng.normal(0, 0.1, count) + (age * rng.normal(0, log_uniform(rng, 0.001, 0.03), count)).clip(-1, 1))
    blur = np.abs(_pairs(np.gradient(places, axis=0))) * max(rng.uniform(-0.5, 0.4), 0)
    return _pictured(rng, np.array(places), sizes[..., None] + blur, view, age > 0)


def adrift(rng: np.random.Generator, frames: int) -> Paths:
    """Specks, cells and flocks: each on a course of its own, with a common current and a tremble."""
    count, speed = int(log_uniform(rng, 1, 45)), log_uniform(rng, 0.01, 2.5)
    shape, own = (frames, count), log_uniform(rng, 0.1, 1) if rng.random() < 0.5 else 1
    view = _view(rng, max((np.sqrt(count) + 2) * log_uniform(rng, 1.5, 12), speed * rng.uniform(20, 80)))
    steadiness = log_uniform(rng, 6, 600)
    velocity = own * drift(rng, (*shape, 2), steadiness, smooth=steadiness < 100)
    velocity += (1 - own) * drift(rng, (frames, 1, 2), log_uniform(rng, 10, 100), smooth=True)
    tremble = log_uniform(rng, 0.002, 0.2) * rng.standard_normal((*shape, 2)) * (rng.random() < 0.4)
    places = (0.7 * speed * velocity + tremble).cumsum(axis=0)
    places += rng.uniform(0.1, 0.9, (count, 2)) * view - places[rng.integers(frames, size=count), np.arange(count)]
    sides = np.exp(rng.normal(0, 0.3, 2) + rng.normal(0, log_uniform(rng, 0.01, 0.3), (count, 1)))
    sides = sides * np.exp(log_uniform(rng, 0.003, 0.25) * drift(rng, (*shape, 2), log_uniform(rng, 1.5, 20), True))
    return _pictured(rng, places @ [1, 1j], sides, view)


def _view(rng: np.random.Generator, width: float) -> np.ndarray:
    return width * np.array([1, rng.uniform(0.55, 1)])


def _pairs(numbers: np.ndarray) -> np.ndarray:
    return np.stack([np.real(numbers), np.imag(numbers)], axis=-1)


def _pictured(
    rng: np.random.Generator, places: np.ndarray, sides: np.ndarray, view: np.ndarray, there: np.ndarray | bool = True
) -> Paths:
    """(F, N) places and (F, N, 2) sides in pixels. Objects that never come into view are left out."""
    length = log_uniform(rng, 3, 12) if rng.random() < 0.2 else log_uniform(rng, 12, max(min(3000 / view[0], 250), 13))
    centres = _pairs(places)
    boxes = np.dstack([centres - sides / 2, centres + sides / 2])
    shown = ((boxes[..., 2:] > 0) & (boxes[..., :2] < view)).all(axis=2) & there
    kept = shown.any(axis=0) | (np.arange(places.shape[1]) == 0)
    depths = np.where(there, 1 + rng.random(places.shape[1]), np.inf) * np.ones(places.shape)
    return Paths(boxes[:, kept] * length, depths[:, kept], view * length)
