"""Generated walkers, dancers and vehicles on a floor, as a still camera beside or above them sees them.

The ground is measured in body heights, across the view and away from the camera.
"""

import numpy as np
from scipy.special import expit

from utopia.datasets.draws import log_uniform
from utopia.datasets.motion.paths import Paths, drift, eased

VIEW = np.array([1920.0, 1080.0])


def on_a_floor(rng: np.random.Generator, frames: int, fps: float, kind: str) -> Paths:
    """One scene of the kind "walkers", "dancers" or "vehicles"."""
    dancing = kind == "dancers"
    from_above = rng.random() < (0.1 if dancing else 0.4)
    # An object in the middle of the scene is `size` pixels tall and `distance` body heights away.
    size = log_uniform(rng, 220, 480) if dancing else log_uniform(rng, 90, 200 if from_above else 260)
    distance = rng.uniform(8, 25) if from_above else rng.uniform(900, 2000) / size
    elevation = distance * rng.uniform(0.15, 0.7) if from_above else rng.uniform(0.35, 1.2)
    half_width = VIEW[0] / 2 / size
    if dancing:
        ground = _dancers(rng, frames, fps, half_width, distance)
    else:
        depth = min(0.6 * distance, VIEW[1] / 2 / size * distance / elevation)
        travelling = not from_above and rng.random() < 0.6
        ground = _passers_by(rng, frames, fps, half_width, distance, depth, travelling, kind == "vehicles")
    ground = _keep_apart(ground, fps, rng.uniform(0.25, 0.45))

    depths = np.where(ground[..., 1] > 0.2 * distance, ground[..., 1], np.inf)
    scales = size * distance / np.maximum(ground[..., 1], 0.2 * distance)
    horizon = (VIEW[1] + size) / 2 - elevation * size + rng.normal(0, 50)
    feet = np.stack([VIEW[0] / 2 + ground[..., 0] * scales, horizon + elevation * scales], axis=-1)
    boxes = np.tile(feet, 2) + _bodies(rng, ground, fps, kind) * scales[..., None]
    return Paths(boxes, depths, VIEW, upright=True)


def along_a_road(rng: np.random.Generator, frames: int, fps: float) -> Paths:
    """Parked, oncoming and leading cars, from a car among them or from a bridge."""
    count, lanes = int(log_uniform(rng, 8, 45)), rng.uniform(1.6, 3) * np.arange(-3, 4)
    on_board, pace = rng.random() < 0.65, log_uniform(rng, 2, 20)
    focal, elevation = rng.uniform(800, 1800), rng.uniform(0.8, 1.4) if on_board else rng.uniform(2.5, 6)
    lane_paces = pace * rng.choice([0, -1, 1], len(lanes)) * rng.lognormal(0, 0.15, len(lanes))
    lane = rng.integers(len(lanes), size=count)
    flow = expit(4 * (drift(rng, (frames, len(lanes) + 1), 4 * fps, smooth=True) + rng.uniform(0.5, 3)))
    own = on_board * pace * flow[:, -1:]
    away = (lane_paces[lane] * flow[:, lane] - own).cumsum(axis=0) / fps
    away += rng.uniform(3, 45, count) - away[rng.integers(frames, size=count), np.arange(count)]
    across = lanes[lane] + 0.5 * on_board + 0.1 * drift(rng, (frames, count), 2 * fps, smooth=True)
    bends = drift(rng, (frames, 1), 1.5 * fps, smooth=True) * log_uniform(rng, 0.005, 0.25) * on_board
    across = across + (rng.normal(0, 0.15) + bends) * away
    # Of two cars that come too close in a lane, one is left out.
    crash = (np.abs(away[0] - away[0, :, None]) < 3.5) & (lane == lane[:, None])
    there = (away > 1.5) & (away < rng.uniform(35, 70)) & ~np.tril(crash, -1).any(axis=1)
    half_widths, heights = 0.58 * rng.lognormal(0, 0.08, count), rng.lognormal(0, 0.15, count)
    ends = np.maximum(away, 1.5) + np.array([0, 2.8])[:, None, None]
    low = np.stack([(across - half_widths) / ends, (elevation - heights) / ends], axis=-1).min(axis=0)
    high = np.stack([(across + half_widths) / ends, elevation / ends], axis=-1).max(axis=0)
    vanishing = VIEW * [0.5, 0.5 if on_board else 0.2]
    return Paths(np.dstack([low, high]) * focal + np.tile(vanishing, 2), np.where(there, away, np.inf), VIEW, True)


def _passers_by(
    rng: np.random.Generator,
    frames: int,
    fps: float,
    half_width: float,
    distance: float,
    depth: float,
    travelling: bool,
    vehicles: bool,
) -> np.ndarray:
    """(F, N, 2) places of groups that cross the scene, turn, stop and go on."""
    groups = int(log_uniform(rng, 5, 20 if vehicles else 36))
    shape = (frames, groups)
    heading = rng.choice([0, np.pi / 2, rng.uniform(0, np.pi)]) + np.pi * rng.integers(2, size=groups)
    heading = heading + rng.normal(0, log_uniform(rng, 0.1, 1.5), groups)
    heading = heading + log_uniform(rng, 0.05, 0.7) * drift(rng, shape, 1.5 * fps, smooth=True)
    speed = (log_uniform(rng, 0.8, 4) if vehicles else rng.uniform(0.45, 0.9)) * rng.lognormal(0, 0.2, groups)
    speed = speed * expit(5 * (drift(rng, shape, 3 * fps, smooth=True) + rng.normal(rng.uniform(0.3, 2.5), 1, groups)))
    velocity = speed[..., None] * np.stack([np.cos(heading), np.sin(heading)], axis=-1)
    if travelling:
        velocity[..., 1] -= log_uniform(rng, 0.3, 2.5) * (1 + 0.2 * drift(rng, (frames, 1), fps, smooth=True))
    places = velocity.cumsum(axis=0) / fps
    # Each group is in the scene at some moment, so that some arrive and some leave.
    away = distance + depth * rng.uniform(-1, rng.uniform(1, 2.5), groups)
    across = rng.uniform(-1, 1, groups) * half_width * rng.uniform(0.4, 1) * away / distance
    places += np.stack([across, away], axis=-1) - places[rng.integers(frames, size=groups), np.arange(groups)]
    members = np.repeat(np.arange(groups), rng.choice([1, 2, 3], groups, p=[0.62, 0.28, 0.1]))
    sway = log_uniform(rng, 0.01, 0.12) * drift(rng, (frames, len(members), 2), fps, smooth=True)
    return places[:, members] + rng.normal(0, 1.0 if vehicles else 0.3, (len(members), 2)) + sway


def _dancers(rng: np.random.Generator, frames: int, fps: float, half_width: float, distance: float) -> np.ndarray:
    """(F, N, 2) places of a troupe that steps about and changes formation."""
    count = int(log_uniform(rng, 5, 20))
    stage = np.array([half_width * rng.uniform(0.35, 1.05), min(rng.uniform(0.4, 1.3), 0.35 * distance)])
    times = np.arange(frames)[:, None] / fps
    home = rng.uniform(-1, 1, (count, 2)) * stage
    places = np.tile(home, (frames, 1, 1))
    pause, pace = log_uniform(rng, 1, 6), log_uniform(rng, 0.5, 1.6)
    moment = rng.uniform(-2, 1)
    while moment < frames / fps:
        step = (rng.uniform(-1, 1, (count, 2)) * stage - home) * rng.uniform(0.3, 1)
        step *= rng.random((count, 1)) < rng.uniform(0.2, 1.2)
        seconds = 0.6 + np.hypot(*step.T) / pace * rng.uniform(0.7, 1.3, count)
        places += eased((times - moment - rng.uniform(0, 0.5, count)) / seconds)[..., None] * step
        home = home + step
        moment += 1 + rng.exponential(pause)
    steps = _in_unison(rng, (frames, count, 2), rng.uniform(0.2, 0.7) * fps) * log_uniform(rng, 0.05, 0.3)
    return places + steps * [1, rng.uniform(0.2, 0.6)] + [0, distance]


def _in_unison(rng: np.random.Generator, shape: tuple[int, ...], frames: float) -> np.ndarray:
    """Smooth (F, N, ...) noise of which a part is common to all N objects."""
    common = rng.uniform(0, 0.8)
    shared = drift(rng, (shape[0], 1, *shape[2:]), frames, smooth=True)
    return np.sqrt(common) * shared + np.sqrt(1 - common) * drift(rng, shape, frames, smooth=True)


def _keep_apart(ground: np.ndarray, fps: float, room: float) -> np.ndarray:
    """Bend the paths so that bodies pass round each other."""
    places = ground[..., 0] + 1j * ground[..., 1]
    offset, push = np.zeros_like(places[0]), np.zeros_like(places[0])
    for place in places:
        place += offset
        apart = place[:, None] - place
        lengths = np.abs(apart) + 1e-6
        wanted = (apart * ((1.5 * room - lengths).clip(0) / lengths)).sum(axis=1)
        push += (3 * wanted - offset - push) * min(1, 6 / fps)
        offset += push * min(1 / fps, 0.2)
    return np.stack([places.real, places.imag], axis=-1)


def _bodies(rng: np.random.Generator, ground: np.ndarray, fps: float, kind: str) -> np.ndarray:
    """(F, N, 4) box edges about the feet, in body heights."""
    shape = ground.shape[:2]
    heights: np.ndarray = rng.lognormal(
        0, rng.uniform(0.03, 0.07) if kind == "dancers" else rng.uniform(0.05, 0.14), shape[1:]
    )
    edges = np.tile(np.array([-0.5, -1, 0.5, 0]), (*shape, 1))
    if kind == "vehicles":
        widths = log_uniform(rng, 0.5, 2.5) * rng.lognormal(0, 0.2, shape[1])
        edges[..., ::2] *= (widths * np.exp(0.15 * drift(rng, shape, 2 * fps, smooth=True)))[..., None]
    elif kind == "walkers":
        edges[..., ::2] *= (rng.uniform(0.28, 0.38) * rng.lognormal(0, 0.1, shape[1:]))[:, None]
        sideways = np.abs(np.gradient(ground[..., 0], axis=0) * fps).clip(0, 1)
        phase = np.arange(shape[0])[:, None] / fps * rng.normal(11.5, 1, shape[1]) + rng.uniform(0, 7, shape[1])
        stride = sideways * (0.06 + rng.uniform(-0.04, 0.08) * np.sin(phase))
        edges[..., ::2] += stride[..., None] * [-1, 1]
        sway = drift(rng, (*shape, 4), 0.3 * fps, smooth=True) * [0.012, 0.005, 0.012, 0.01]
        edges += sway * log_uniform(rng, 0.2, 1.5)
    else:
        energy = log_uniform(rng, 0.6, 1.6) * np.exp(0.35 * drift(rng, (shape[0], 1), 2 * fps))
        beat = rng.uniform(0.07, 0.2) * fps
        limbs = _in_unison(rng, (*shape, 2), beat) + 0.6 * _in_unison(rng, (*shape, 1), 1.5 * beat)
        edges[..., ::2] *= 0.3 + 0.17 * energy[..., None] * np.logaddexp(0, 1.7 * limbs).clip(0, 3.5)
        crouch = np.logaddexp(0, 3 * _in_unison(rng, shape, rng.uniform(0.2, 0.8) * fps) - 2)
        arms = (_in_unison(rng, shape, 1.3 * beat) - 0.7).clip(0, 1.2)
        jump = (_in_unison(rng, shape, 0.1 * fps) - rng.uniform(1.6, 4)).clip(0) * 0.12
        edges[..., 1] += (0.1 * energy * crouch).clip(0, 0.6) - 0.22 * arms - jump
        edges[..., 3] += energy * log_uniform(rng, 0.003, 0.015) * drift(rng, shape, beat, smooth=True) - jump
        edges[..., 1] += energy * 0.02 * drift(rng, shape, beat, smooth=True)
    return edges * heights[:, None]
