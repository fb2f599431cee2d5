"""A made-up detector: what it would report of generated paths, faults and all."""

from dataclasses import dataclass, replace

import cv2
import numpy as np
from scipy.special import expit

from utopia.datasets.draws import log_uniform
from utopia.datasets.motion.clips import CLUTTER, IDENTITY, TRUE_BOX
from utopia.datasets.motion.paths import Paths, drift
from utopia.geometry import areas, intersections, paired_iou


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
        pixels: Error of every box's sides on top of `noise`, in pixels. Such boxes come in whole pixels.
        scoring: Scores are "telling" of how well an object shows, "random" for each object, or "constant".
        misses: The share of boxes that are lost for no reason.
        touching: From this overlap, neither of two objects is found, as with a threshold on brightness.
        stray_boxes: How often a part of an object, or a group, gets a box of its own.
        flicker: Boxes a frame that show nothing, at random places.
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
    pixels: float = 0
    scoring: str = "telling"
    misses: float = 0
    touching: float = 1
    stray_boxes: float = 0
    flicker: float = 0

    @classmethod
    def draw(cls, rng: np.random.Generator, kind: str) -> "SimulatedDetector":
        """A detector for a kind of scene. Those for people are mostly networks, and the others are of any make."""
        people = kind in ("walkers", "dancers")
        detector = cls._network(
            rng, weak_share={"dancers": 0.08, "walkers": 0.3}.get(kind, 0.12), near=kind == "dancers"
        )
        if people and rng.random() < 0.9:
            return detector
        scoring = rng.choice(["telling", "random", "constant"], p=[0.45, 0.27, 0.28])
        return replace(
            detector,
            noise=detector.noise * (log_uniform(rng, 0.02, 0.5) if scoring == "constant" else rng.uniform(0.25, 0.9)),
            jitter=detector.jitter if scoring == "constant" or rng.random() < 0.6 else 1,
            tolerance=detector.tolerance * rng.choice([1, 3], p=[0.7, 0.3]),
            sharpness=detector.sharpness * log_uniform(rng, 1, 3),
            clipped=rng.random() < 0.9,
            pixels=max(rng.uniform(-0.5, 0.6), 0),
            scoring=scoring,
            misses=max(rng.uniform(-0.06, 0.06), 0) if rng.random() < 0.85 else rng.uniform(0, 0.3),
            touching=log_uniform(rng, 0.03, 0.4) if kind == "animals" and rng.random() < 0.4 else 1,
            merging=max(detector.merging, rng.uniform(-1, 1)),
            cropping=max(detector.cropping, rng.uniform(-1, 1.2)),
            suppression=detector.suppression if rng.random() < 0.6 else 0.5,
            stray_boxes=max(rng.uniform(-0.2, 0.2), 0),
            flicker=log_uniform(rng, 0.1, 6) * (rng.random() < 0.33),
        )

    @classmethod
    def _network(cls, rng: np.random.Generator, weak_share: float, near: bool) -> "SimulatedDetector":
        """A weak one or a strong one. Objects that are `near` the camera are easier to see."""
        if rng.random() < weak_share:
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
            tolerance=rng.uniform(0.9, 1.35) if near else rng.uniform(0.75, 1.2),
            merging=rng.uniform(0, 0.45),
            cropping=rng.uniform(0, 0.45),
            suppression=rng.choice([0.45, 0.7], p=[0.8, 0.2] if near else [0.25, 0.75]) + rng.normal(0, 0.03),
            sharpness=rng.uniform(0.8, 1.5),
            floor=rng.choice([0.1, 0.3, 0.5], p=[0.8, 0.1, 0.1]),
            clipped=rng.random() < (0.8 if near else 0.3),
        )


def detect(rng: np.random.Generator, paths: Paths, fps: float, detector: SimulatedDetector) -> list[np.ndarray]:
    """Each frame's labelled detections, in the columns of `labelled_clip`."""
    view = np.r_[0, 0, paths.view]
    inside = intersections(paths.boxes, view) / areas(paths.boxes) * np.isfinite(paths.depths)
    truth = paths.boxes.clip(0, np.tile(paths.view, 2)) if detector.clipped else paths.boxes
    hidden, neighbour, overlap = _occlusion(rng, paths)
    hidden = 1 - (1 - hidden) * inside**0.6
    shape = hidden.shape
    doubt = (hidden / detector.tolerance).clip(0, 1.5)

    logits = _logits(rng, paths, hidden, doubt, fps, detector)
    fickle = detector.scoring == "telling" and detector.sharpness > 1.5
    unseen = (inside < (0.12 if paths.upright else rng.uniform(0.1, 0.6))) | (overlap > detector.touching)
    logits -= 6 * (drift(rng, shape, log_uniform(rng, 1, 6)) + rng.normal(-2.6, 0.6, shape[1]) + doubt).clip(0) * fickle
    # Flicker on an empty scene must not be strung into tracks.
    blackouts = _blackouts(rng, shape[0], fps, chance=0.5 if detector.flicker > 0.5 else 0.1)
    logits[unseen | (rng.random(shape) < detector.misses) | blackouts[:, None]] = -np.inf

    candidates = []
    neighbours = np.take_along_axis(truth, neighbour[..., None], axis=1)
    # The second box of an object is a rough duplicate, which shows if it gets past NMS.
    duplicate_roughness = rng.uniform(2, 4)
    duplicate_penalty = rng.uniform(3.2, 5.5) + drift(rng, shape, 0.15 * fps) - rng.uniform(0, 1.2) * doubt
    for roughness, penalty in (1, 0), (duplicate_roughness, duplicate_penalty):
        difficulty = 0.8 + 0.7 * doubt + 1.5 * expit(-logits)
        spread = detector.noise * roughness * difficulty * rng.lognormal(0, 0.2, shape[1])
        boxes = _rough_boxes(rng, truth, spread, fps, detector, paths.upright)
        boxes = _confuse(rng, boxes, neighbours, overlap, hidden, fps, detector)
        identities = np.broadcast_to(np.arange(shape[1]), shape)
        scores = expit(detector.sharpness * (logits - penalty))
        candidates.append(np.dstack([boxes, scores, np.zeros(shape), identities, truth]))
    # Two objects close together often get a faint box between them.
    between = truth + (neighbours - truth) * (0.45 + 0.15 * drift(rng, (*shape, 4), 0.1 * fps))
    faint = np.minimum(logits, 1) - rng.uniform(2, 4.5) + drift(rng, shape, 0.15 * fps) - 20 * (0.2 - overlap).clip(0)
    candidates.append(np.dstack([between, expit(detector.sharpness * faint), np.zeros(shape), identities, truth]))
    candidates.append(_clutter(rng, truth[inside > 0.5], shape[0], fps, detector))
    if detector.stray_boxes:
        candidates.append(_strays(rng, truth, neighbours, overlap, logits, detector))
    if detector.flicker and (inside > 0.5).any():
        candidates.append(_flicker(rng, truth[inside > 0.5], paths, detector))
    rows = np.concatenate(candidates, axis=1)
    if detector.pixels:
        rows[..., :4] = np.rint(rows[..., :4] + rng.normal(0, detector.pixels, rows[..., :4].shape))
    _rescore(rng, rows[..., 4], detector)
    if detector.clipped:
        rows[..., :4] = rows[..., :4].clip(0, np.tile(paths.view, 2))
    return [_report(frame, detector) for frame in rows]


def _logits(
    rng: np.random.Generator,
    paths: Paths,
    hidden: np.ndarray,
    doubt: np.ndarray,
    fps: float,
    detector: SimulatedDetector,
) -> np.ndarray:
    """(F, N) confidence. It falls slowly as an object is covered and then at once, and drops out now and then."""
    shape = hidden.shape
    easy = rng.uniform(2, 3) + rng.normal(0, 0.2, shape[1])
    easy = easy + 0.5 * np.log(areas(paths.boxes) / 15000).clip(-3, 0.5) * paths.upright
    faint = rng.exponential(2, shape[1]) * (rng.random(shape[1]) < rng.uniform(-0.15, 0.25))
    wobble = drift(rng, shape, 0.4 * fps) + rng.uniform(0.2, 0.7) * rng.standard_normal(shape)
    wobble *= 0.08 + detector.noise + 0.6 * doubt**2 + 0.2 * faint
    dropout = (drift(rng, shape, log_uniform(rng, 0.03, 0.4) * fps) - 3.3 + 9 * detector.noise + doubt).clip(0)
    return easy - faint - 0.8 * doubt - 2.2 * doubt**4 + wobble - 8 * dropout - 30 * (hidden - 0.93).clip(0)


def _blackouts(rng: np.random.Generator, frames: int, fps: float, chance: float) -> np.ndarray:
    """(F,) whether nothing at all is found, as behind a passing lorry or before the first object comes."""
    since = np.arange(frames) - max(rng.uniform(-frames / 2, frames), 0)
    return (since >= 0) & (since < log_uniform(rng, 0.2, 4.5) * fps) & (rng.random() < chance)


def _occlusion(rng: np.random.Generator, paths: Paths) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """(F, N) each: the hidden share of an object, the one that overlaps it most, and by what IoU."""
    boxes = paths.boxes.astype(np.float32)
    shared, area = intersections(boxes[:, :, None], boxes[:, None]), areas(boxes)
    shared *= ~np.eye(boxes.shape[1], dtype=bool) & np.isfinite(paths.depths)[:, None]
    nearer = paths.depths[:, None] < paths.depths[:, :, None]
    opacity = np.where(nearer, np.float32(rng.uniform(0.65, 0.97)), np.float32(0.15))
    clear = (1 - shared / area[..., None] * opacity).prod(axis=2)
    # Posts, trees and parked cars.
    for _ in range(rng.poisson(0.8 if paths.upright else 0.3)):
        left = rng.uniform(0, paths.view[0])
        post = np.array([left, -1e4, left + log_uniform(rng, 0.013, 0.1) * paths.view[0], 1e4])
        behind = boxes[..., 3] < rng.uniform(0.5, 1) * paths.view[1]
        clear = clear * (1 - intersections(boxes, post) / area * behind)
    overlaps = shared / (area[..., None] + area[:, None] - shared)
    return 1 - clear.clip(0, 1), overlaps.argmax(axis=2), overlaps.max(axis=2)


def _rough_boxes(
    rng: np.random.Generator,
    truth: np.ndarray,
    spread: np.ndarray,
    fps: float,
    detector: SimulatedDetector,
    upright: bool = False,
) -> np.ndarray:
    """Add heavy-tailed errors of (F, N) `spread`, in part lasting and in part new in each frame."""
    errors = np.sqrt(1 - detector.jitter) * drift(rng, truth.shape, detector.memory * fps)
    errors += np.sqrt(detector.jitter * 0.5) * rng.standard_t(4, truth.shape)
    top, bottom = rng.uniform([0.25, 0.1], 0.5 if detector.noise > 0.07 else [0.5, 0.35]) if upright else (1, 1)
    sides = np.tile(truth[..., 2:] - truth[..., :2], 2) * [1, top, 1, bottom]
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
    merged = (detector.merging * 2.5 * overlap * mood.clip(0)).clip(0, 1)
    cut = (detector.cropping * hidden * (-mood).clip(0)).clip(0, 0.7) * (overlap > 0)
    on_right = neighbours[..., ::2].sum(axis=2) > boxes[..., ::2].sum(axis=2)
    cut *= boxes[..., 2] - boxes[..., 0]
    boxes = boxes + merged[..., None] * (_unions(boxes, neighbours) - boxes)
    boxes[..., 0] += cut * ~on_right
    boxes[..., 2] -= cut * on_right
    return boxes


def _clutter(
    rng: np.random.Generator, objects: np.ndarray, frames: int, fps: float, detector: SimulatedDetector
) -> np.ndarray:
    """(F, K, 11) things in the background, shaped like some of the (M, 4) objects, that flicker into view."""
    count = int(rng.exponential(4)) if len(objects) else 0
    shape = (frames, count)
    places = objects[rng.integers(max(len(objects), 1), size=count)]
    places += np.tile(rng.normal(0, 1, (count, 2)) * (places[:, 2:] - places[:, :2])[:, ::-1], 2) * 0.6
    boxes = _rough_boxes(rng, np.tile(places, (frames, 1, 1)), np.full(shape, 2 * detector.noise), fps, detector)
    scores = expit(detector.sharpness * (rng.normal(-3.5, 1, count) + 1.5 * drift(rng, shape, 0.2 * fps)))
    return _as_clutter(boxes, scores)


def _strays(
    rng: np.random.Generator,
    truth: np.ndarray,
    neighbours: np.ndarray,
    overlap: np.ndarray,
    logits: np.ndarray,
    detector: SimulatedDetector,
) -> np.ndarray:
    """(F, N, 11) boxes that come and go on a part of each object, or round it and its neighbour."""
    sides = truth[..., 2:] - truth[..., :2]
    shares = rng.uniform(0.3, 0.8, sides.shape[1:])
    corners = truth[..., :2] + sides * (1 - shares) * rng.integers(2, size=shares.shape)
    boxes = np.where(overlap[..., None] > 0, _unions(truth, neighbours), np.dstack([corners, corners + sides * shares]))
    shown = expit(1.7 * drift(rng, overlap.shape, log_uniform(rng, 0.5, 10))) < detector.stray_boxes
    return _as_clutter(boxes, expit(logits - 1.5) * shown)


def _flicker(rng: np.random.Generator, objects: np.ndarray, paths: Paths, detector: SimulatedDetector) -> np.ndarray:
    """(F, K, 11) boxes of one frame each, shaped like some of the (M, 4) objects."""
    shape = (len(paths.boxes), 8)
    like, corners = objects[rng.integers(len(objects), size=shape)], rng.random((*shape, 2)) * paths.view
    count = min(detector.flicker, 0.02 * paths.view.prod() / areas(objects).mean())
    scores = rng.uniform(0.1, rng.uniform(0.3, 1), shape) * (rng.random(shape) < count / shape[1])
    return _as_clutter(np.dstack([corners, corners + like[..., 2:] - like[..., :2]]), scores)


def _as_clutter(boxes: np.ndarray, scores: np.ndarray) -> np.ndarray:
    return np.dstack([boxes, scores, np.zeros(scores.shape), np.full(scores.shape, CLUTTER), boxes])


def _unions(boxes: np.ndarray, others: np.ndarray) -> np.ndarray:
    return np.dstack([np.minimum(boxes, others)[..., :2], np.maximum(boxes, others)[..., 2:]])


def _rescore(rng: np.random.Generator, scores: np.ndarray, detector: SimulatedDetector) -> None:
    """Replace (F, K) telling scores by the detector's own kind. A trace of them is left, for NMS to go by."""
    if detector.scoring == "constant":
        scores[:] = (scores > 0.45) * (rng.uniform(0.9, 0.9999) + 1e-4 * scores)
    elif detector.scoring == "random":
        usual = rng.uniform(rng.uniform(0.5, 0.85), 0.95, scores.shape[1])
        drawn = usual + rng.normal(0, log_uniform(rng, 0.01, 0.08), scores.shape)
        scores[:] = (scores > 0.45) * drawn.clip(0.4, 1)


def _report(rows: np.ndarray, detector: SimulatedDetector) -> np.ndarray:
    """Threshold and NMS on one frame. An object's best box keeps its identity, if it is near enough."""
    rows = rows[(rows[:, 4] >= detector.floor) & (rows[:, 2:4] > rows[:, :2] + 0.9).all(axis=1)]
    corners_and_sides = np.c_[rows[:, :2], rows[:, 2:4] - rows[:, :2]]
    kept = cv2.dnn.NMSBoxes(corners_and_sides, rows[:, 4], 0, detector.suppression)  # type: ignore[arg-type]
    rows = rows[np.array(kept, int)]
    # A speck's box may miss it by a pixel.
    margin = np.array([-2, -2, 2, 2])
    quality = paired_iou(rows[:, :4] + margin, rows[:, TRUE_BOX] + margin)
    order = np.argsort(-quality - rows[:, 4])
    best = np.zeros(len(rows), bool)
    best[order[np.unique(rows[order, IDENTITY], return_index=True)[1]]] = True
    rows[~best | (quality < 0.35), IDENTITY] = CLUTTER
    return rows
