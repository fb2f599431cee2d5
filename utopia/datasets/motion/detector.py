"""A made-up detector: what it would report of generated paths, faults and all."""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy.special import expit

from utopia.datasets.draws import log_uniform
from utopia.datasets.motion.clips import CLUTTER, IDENTITY, TRUE_BOX, labelled_clip
from utopia.datasets.motion.paths import VIEW, Paths, drift, generate_paths
from utopia.geometry import areas, intersections, paired_iou
from utopia.tracking.offline.passes import Clip

RATES = (7, 10, 14, 20, 25, 30, 60)
RATE_SHARES = (0.06, 0.12, 0.14, 0.22, 0.17, 0.25, 0.04)
KINDS = ("walkers", "dancers", "vehicles")
KIND_SHARES = (0.5, 0.42, 0.08)
CLIP_SECONDS = 12


@dataclass(frozen=True)
class SimulatedDetector:
    """The habits of one detector.

    Attributes:
        noise: Error of a clear box's sides, as a share of its width.
        memory: Seconds for which an error lasts.
        jitter: The share of the error's variance that is new in every frame.
        tolerance: The hidden share of an object at which its score halves.
        merging: How far a box is drawn towards an object that overlaps it.
        cropping: How far a box shrinks to the part that can be seen.
        suppression: The IoU of its NMS.
        sharpness: Above 1, scores crowd towards 1.
        floor: The lowest score that it reports.
        clipped: Whether boxes stop at the border.
    """

    noise: float
    memory: float
    jitter: float
    tolerance: float
    merging: float
    cropping: float
    suppression: float
    sharpness: float
    floor: float
    clipped: bool

    @classmethod
    def draw(cls, rng: np.random.Generator, kind: str) -> "SimulatedDetector":
        """A weak detector or, more often, a strong one. Dancers are near the camera, so they are easier to see."""
        dancers = kind == "dancers"
        if rng.random() < (0.08 if dancers else 0.35):
            return cls(
                noise=rng.uniform(0.07, 0.17),
                memory=log_uniform(rng, 0.15, 2.0),
                jitter=rng.uniform(0.2, 0.6),
                tolerance=rng.uniform(0.35, 0.7),
                merging=rng.uniform(0.2, 1),
                cropping=rng.uniform(0, 1),
                suppression=rng.uniform(0.3, 0.55),
                sharpness=log_uniform(rng, 0.7, 3),
                floor=rng.choice([0.1, 0.3, 0.5], p=[0.3, 0.2, 0.5]),
                clipped=rng.random() < 0.8,
            )
        return cls(
            noise=log_uniform(rng, 0.02, 0.075),
            memory=log_uniform(rng, 0.15, 2.0),
            jitter=log_uniform(rng, 0.02, 0.4),
            tolerance=rng.uniform(0.9, 1.35) if dancers else rng.uniform(0.75, 1.2),
            merging=rng.uniform(0, 0.45),
            cropping=rng.uniform(0, 0.45),
            suppression=rng.choice([0.45, 0.7], p=[0.8, 0.2] if dancers else [0.25, 0.75]) + rng.normal(0, 0.03),
            sharpness=rng.uniform(0.8, 1.5),
            floor=rng.choice([0.1, 0.3, 0.5], p=[0.8, 0.1, 0.1]),
            clipped=rng.random() < (0.8 if dancers else 0.3),
        )


def generate_clip(seed: int) -> Clip:
    """A labelled clip of a random kind, rate and detector. Dances last longer, and clips at high rates less long."""
    rng = np.random.default_rng(seed)
    kind, fps = rng.choice(KINDS, p=KIND_SHARES), float(rng.choice(RATES, p=RATE_SHARES))
    length = round(CLIP_SECONDS * min(fps, 25) * (1.4 if kind == "dancers" else 1))
    paths = generate_paths(rng, length, fps, kind)
    frames = detect(rng, paths, fps, SimulatedDetector.draw(rng, kind))
    cameras = None
    # Without frames or a file, the tracker is not told that the camera moves.
    if rng.random() < (0.8 if kind == "dancers" else 0.6):
        cameras = paths.cameras.copy()
        cameras[..., 2] *= 1 + log_uniform(rng, 0.02, 0.2) * drift(rng, (len(cameras), 2), 0.3 * fps)
        cameras[..., 2] += log_uniform(rng, 0.01, 0.6) * drift(rng, (len(cameras), 2), 0.1 * fps)
    return labelled_clip(frames, cameras, fps)


def detect(rng: np.random.Generator, paths: Paths, fps: float, detector: SimulatedDetector) -> list[np.ndarray]:
    """Each frame's labelled detections, in the columns of `labelled_clip`."""
    view = np.r_[0, 0, VIEW]
    inside = intersections(paths.boxes, view) / areas(paths.boxes) * np.isfinite(paths.depths)
    truth = paths.boxes.clip(0, np.tile(VIEW, 2)) if detector.clipped else paths.boxes
    hidden, neighbour, overlap = _occlusion(rng, paths)
    hidden = 1 - (1 - hidden) * inside**0.6
    shape = hidden.shape
    doubt = (hidden / detector.tolerance).clip(0, 1.5)

    logits = np.where(inside < 0.12, -np.inf, _logits(rng, paths.boxes, hidden, doubt, fps, detector))

    candidates = []
    neighbours = np.take_along_axis(truth, neighbour[..., None], axis=1)
    # The second box of an object is a rough duplicate, which shows if it gets past NMS.
    duplicate_roughness = rng.uniform(2, 4)
    duplicate_penalty = rng.uniform(3.2, 5.5) + drift(rng, shape, 0.15 * fps) - rng.uniform(0, 1.2) * doubt
    for roughness, penalty in (1, 0), (duplicate_roughness, duplicate_penalty):
        difficulty = 0.8 + 0.7 * doubt + 1.5 * expit(-logits)
        spread = detector.noise * roughness * difficulty * rng.lognormal(0, 0.2, shape[1])
        boxes = _rough_boxes(rng, truth, spread, fps, detector)
        boxes = _confuse(rng, boxes, neighbours, overlap, hidden, fps, detector)
        identities = np.broadcast_to(np.arange(shape[1]), shape)
        scores = expit(detector.sharpness * (logits - penalty))
        candidates.append(np.dstack([boxes, scores, np.zeros(shape), identities, truth]))
    # Two objects close together often get a faint box between them.
    between = truth + (neighbours - truth) * (0.45 + 0.15 * drift(rng, (*shape, 4), 0.1 * fps))
    logits = np.minimum(logits, 1) - rng.uniform(2, 4.5) + drift(rng, shape, 0.15 * fps) - 20 * (0.2 - overlap).clip(0)
    candidates.append(np.dstack([between, expit(detector.sharpness * logits), np.zeros(shape), identities, truth]))
    candidates.append(_clutter(rng, truth[inside > 0.5], shape[0], fps, detector))
    rows = np.concatenate(candidates, axis=1)
    if detector.clipped:
        rows[..., :4] = rows[..., :4].clip(0, np.tile(VIEW, 2))
    return [_report(frame, detector) for frame in rows]


def _logits(
    rng: np.random.Generator,
    boxes: np.ndarray,
    hidden: np.ndarray,
    doubt: np.ndarray,
    fps: float,
    detector: SimulatedDetector,
) -> np.ndarray:
    """(F, N) confidence. It falls slowly as an object is covered and then at once, and drops out now and then."""
    shape = hidden.shape
    easy = rng.uniform(2, 3) + rng.normal(0, 0.2, shape[1]) + 0.5 * np.log(areas(boxes) / 15000).clip(-3, 0.5)
    faint = rng.exponential(2, shape[1]) * (rng.random(shape[1]) < rng.uniform(-0.15, 0.25))
    wobble = drift(rng, shape, 0.4 * fps) + rng.uniform(0.2, 0.7) * rng.standard_normal(shape)
    wobble *= 0.08 + detector.noise + 0.6 * doubt**2 + 0.2 * faint
    dropout = (drift(rng, shape, log_uniform(rng, 0.03, 0.4) * fps) - 3.3 + 9 * detector.noise + doubt).clip(0)
    return easy - faint - 0.8 * doubt - 2.2 * doubt**4 + wobble - 8 * dropout - 30 * (hidden - 0.93).clip(0)


def _occlusion(rng: np.random.Generator, paths: Paths) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """(F, N) each: the hidden share of an object, the one that overlaps it most, and by what IoU."""
    boxes = paths.boxes.astype(np.float32)
    shared, area = intersections(boxes[:, :, None], boxes[:, None]), areas(boxes)
    shared *= ~np.eye(boxes.shape[1], dtype=bool) & np.isfinite(paths.depths)[:, None]
    nearer = paths.depths[:, None] < paths.depths[:, :, None]
    opacity = np.where(nearer, np.float32(rng.uniform(0.65, 0.97)), np.float32(0.15))
    clear = (1 - shared / area[..., None] * opacity).prod(axis=2)
    # Posts, trees and parked cars.
    for _ in range(rng.poisson(0.8)):
        left = rng.uniform(0, VIEW[0])
        post = np.array([left, -1e4, left + log_uniform(rng, 25, 200), 1e4])
        behind = boxes[..., 3] < rng.uniform(0.5, 1) * VIEW[1]
        clear = clear * (1 - intersections(boxes, post) / area * behind)
    overlaps = shared / (area[..., None] + area[:, None] - shared)
    return 1 - clear.clip(0, 1), overlaps.argmax(axis=2), overlaps.max(axis=2)


def _rough_boxes(
    rng: np.random.Generator, truth: np.ndarray, spread: np.ndarray, fps: float, detector: SimulatedDetector
) -> np.ndarray:
    """Add heavy-tailed errors of (F, N) `spread`, in part lasting and in part new in each frame."""
    errors = np.sqrt(1 - detector.jitter) * drift(rng, truth.shape, detector.memory * fps)
    errors += np.sqrt(detector.jitter * 0.5) * rng.standard_t(4, truth.shape)
    upright = rng.uniform([0.25, 0.1], 0.5 if detector.noise > 0.07 else [0.5, 0.35])
    sides = np.tile(truth[..., 2:] - truth[..., :2], 2) * [1, upright[0], 1, upright[1]]
    return truth + (errors * spread[..., None]).clip(-0.45, 0.45) * sides


def _confuse(
    rng: np.random.Generator,
    boxes: np.ndarray,
    neighbours: np.ndarray,
    overlap: np.ndarray,
    hidden: np.ndarray,
    fps: float,
    detector: SimulatedDetector,
) -> np.ndarray:
    """Stretch (F, N, 4) boxes over their neighbours, or cut off the side that a neighbour hides."""
    mood = drift(rng, overlap.shape, 0.25 * fps)
    union = np.dstack([np.minimum(boxes, neighbours)[..., :2], np.maximum(boxes, neighbours)[..., 2:]])
    merged = (detector.merging * 2.5 * overlap * mood.clip(0)).clip(0, 1)
    cut = (detector.cropping * hidden * (-mood).clip(0)).clip(0, 0.7) * (overlap > 0)
    on_right = neighbours[..., ::2].sum(axis=2) > boxes[..., ::2].sum(axis=2)
    cut *= boxes[..., 2] - boxes[..., 0]
    boxes = boxes + merged[..., None] * (union - boxes)
    boxes[..., 0] += cut * ~on_right
    boxes[..., 2] -= cut * on_right
    return boxes


def _clutter(
    rng: np.random.Generator, objects: np.ndarray, frames: int, fps: float, detector: SimulatedDetector
) -> np.ndarray:
    """(F, K, 11) things in the background, shaped like some of the (M, 4) objects, that flicker into view."""
    count = int(rng.exponential(4)) if len(objects) else 0
    shape = (frames, count)
    places = objects[rng.integers(max(len(objects), 1), size=count)] + rng.normal(0, 100, (count, 1)) * [1, 0.3, 1, 0.3]
    boxes = _rough_boxes(rng, np.tile(places, (frames, 1, 1)), np.full(shape, 2 * detector.noise), fps, detector)
    scores = expit(detector.sharpness * (rng.normal(-3.5, 1, count) + 1.5 * drift(rng, shape, 0.2 * fps)))
    return np.dstack([boxes, scores, np.zeros(shape), np.full(shape, CLUTTER), boxes])


def _report(rows: np.ndarray, detector: SimulatedDetector) -> np.ndarray:
    """Threshold and NMS on one frame. An object's best box keeps its identity, if it is near enough."""
    rows = rows[(rows[:, 4] >= detector.floor) & (rows[:, 2:4] > rows[:, :2] + 2).all(axis=1)]
    corners_and_sides = np.c_[rows[:, :2], rows[:, 2:4] - rows[:, :2]]
    kept = cv2.dnn.NMSBoxes(corners_and_sides, rows[:, 4], 0, detector.suppression)  # type: ignore[arg-type]
    rows = rows[np.array(kept, int)]
    quality = paired_iou(rows[:, :4], rows[:, TRUE_BOX])
    order = np.argsort(-quality - rows[:, 4])
    best = np.zeros(len(rows), bool)
    best[order[np.unique(rows[order, IDENTITY], return_index=True)[1]]] = True
    rows[~best | (quality < 0.35), IDENTITY] = CLUTTER
    return rows
