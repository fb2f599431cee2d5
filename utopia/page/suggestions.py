"""Choosing the frames that are worth a user's time."""

from collections.abc import Callable, Collection, Iterable
from typing import TypeVar

import cv2
import numpy as np
from rich.console import Console
from rich.progress import track
from scipy.cluster.hierarchy import cut_tree, linkage
from scipy.spatial.distance import pdist, squareform

from utopia.formats.labelled_video import Sequence
from utopia.formats.video import VideoFile
from utopia.page.proposals import Proposer

SUGGESTED = 8
SAMPLED = 48  # frames from across the video, among which the suggestions are found
SHOWN_TO_MODEL = 24
THUMBNAIL = (96, 64)
BLANK_CONTRAST = 2  # grey levels; a frame with less, such as the black one of a fade, shows nothing
T = TypeVar("T")


def suggest_frames(sequence: Sequence, proposer: Proposer | None, done: Collection[int]) -> list[int]:
    """A few frames that differ. With a model, those that are not done, the least sure first."""
    numbers = sampled(sequence)
    if proposer:
        numbers = [number for number in numbers if number not in done]
    thumbnails = _each(sequence, numbers, "Choosing frames", lambda _, image: _thumbnail(image))
    if proposer is None:
        return differing(thumbnails, SUGGESTED)
    doubts = _each(sequence, differing(thumbnails, SHOWN_TO_MODEL), "Asking the model", proposer.doubt)
    return sorted(doubts, key=lambda number: -doubts[number])[:SUGGESTED]


def sampled(sequence: Sequence) -> list[int]:
    """Evenly spread frames. In a long video they are key frames, which need no others to be decoded."""
    numbers, footage = np.arange(sequence.first, sequence.last + 1), sequence.footage
    if isinstance(footage, VideoFile) and footage.index.stamps is not None:
        keys = np.intersect1d(footage.index.stamps.searchsorted(footage.index.keys[:, 0]) + 1, numbers)
        numbers = keys if len(keys) >= SHOWN_TO_MODEL else numbers
    return np.unique(numbers[np.linspace(0, len(numbers) - 1, SAMPLED).round().astype(int)]).tolist()


def differing(thumbnails: dict[int, np.ndarray], count: int) -> list[int]:
    """The numbers of up to `count` frames: the most typical of each group of frames that look alike."""
    shown = [number for number, pixels in thumbnails.items() if np.ptp(pixels, axis=0).max() > BLANK_CONTRAST]
    first_of_each = {thumbnails[number].tobytes(): number for number in reversed(shown or list(thumbnails))}
    numbers = np.array(sorted(first_of_each.values()))
    if len(numbers) < 2:
        return numbers.tolist()
    looks = np.array([thumbnails[number].ravel() for number in numbers], np.float32)
    groups = cut_tree(linkage(looks, "ward"), min(count, len(numbers)))[:, 0]
    typical = []
    for group in np.unique(groups):
        [members] = np.nonzero(groups == group)
        typical.append(members[_most_typical(looks[members])])
    return numbers[typical][_most_different_first(looks[typical])].tolist()


def _most_typical(looks: np.ndarray) -> int:
    return int(np.square(looks - looks.mean(axis=0)).sum(axis=1).argmin())


def _most_different_first(looks: np.ndarray) -> list[int]:
    """An order in which each is the least like those before it, since a user may stop after two or three."""
    distances, order = squareform(pdist(looks)), [_most_typical(looks)]
    np.fill_diagonal(distances, -1)
    while len(order) < len(looks):
        order.append(int(distances[order].min(axis=0).argmax()))
    return order


def _thumbnail(image: np.ndarray) -> np.ndarray:
    """(P, 3) colours."""
    return cv2.resize(image, THUMBNAIL, interpolation=cv2.INTER_AREA).reshape(-1, 3)


def _each(sequence: Sequence, numbers: list[int], task: str, look: Callable[[int, np.ndarray], T]) -> dict[int, T]:
    console = Console(stderr=True)
    frames: Iterable[tuple[int, np.ndarray]] = sequence.some_frames(sorted(numbers))
    frames = track(frames, task, len(numbers), console=console, transient=True, disable=not console.is_terminal)
    return {number: look(number, image) for number, image in frames}
