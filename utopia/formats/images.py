"""Frames stored as image files."""

import logging
import os
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from pathlib import Path

import numpy as np

from utopia.errors import UtopiaError
from utopia.formats.limits import MAX_IMAGE_SIDE

logger = logging.getLogger(__name__)

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp")


@dataclass(frozen=True)
class ImageFolder:
    """Frame n is the n-th of `names`."""

    folder: Path
    names: tuple[str, ...]

    def path_of(self, number: int) -> Path:
        return self.folder / self.names[number - 1]

    @cached_property
    def size(self) -> tuple[int, int]:
        """(width, height) of the first frame that was read."""
        height, width = self.read(1).shape[:2]
        return width, height

    def read(self, number: int) -> np.ndarray:
        image = read_image(self.path_of(number))
        if image.shape[1::-1] != self.__dict__.setdefault("size", image.shape[1::-1]):
            raise UtopiaError(
                f"{self.path_of(number)} is {image.shape[1]}x{image.shape[0]}, but another frame is "
                f"{self.size[0]}x{self.size[1]}. All frames of a sequence must have one size."
            )
        return image

    def frames(self, first: int, last: int) -> Iterator[tuple[int, np.ndarray]]:
        return ((number, self.read(number)) for number in range(first, last + 1))


@dataclass(frozen=True)
class OffsetImageFolder(ImageFolder):
    """MOTSynth's frames, found without listing a million files: frame n is the file numbered n - `offset`."""

    offset: int

    def path_of(self, number: int) -> Path:
        return self.folder / f"{max(number - self.offset, 0):04d}.jpg"


def image_names(folder: Path) -> list[str]:
    """The names of a folder's images, hidden files aside. Empty if there is no such folder."""
    names = os.listdir(folder) if folder.is_dir() else []
    return [name for name in names if name.lower().endswith(IMAGE_SUFFIXES) and not name.startswith(".")]


def list_frames(folder: Path) -> tuple[str, ...]:
    """The names of a folder's frames, ordered by the numbers in them.

    Where most names follow one pattern, such as `frame_12`, the rest (`cover.png`, `12 copy.jpg`) are not frames.
    """
    names = image_names(folder)
    by_pattern: dict[str, list[str]] = {}
    for name in names:
        by_pattern.setdefault(re.sub(r"\d+", "0", name.rpartition(".")[0].lower()), []).append(name)
    commonest = max(by_pattern.values(), key=len, default=[])
    if len(names) / 2 < len(commonest) < len(names):
        strays = sorted(set(names) - set(commonest))
        logger.warning(f"{folder}: skipped {len(strays)} images not named like the frames, such as {strays[0]}.")
        names = commonest
    ordered = sorted((_natural_order(name), name) for name in names)
    for (place, name), (next_place, next_name) in pairwise(ordered):
        if place == next_place:
            raise UtopiaError(f"{folder} holds both {name} and {next_name} for one frame. Move one set elsewhere.")
    return tuple(name for _, name in ordered)


def read_image(path: Path) -> np.ndarray:
    """(H, W, 3) BGR uint8, turned as its EXIF tag says."""
    import cv2
    from PIL import Image

    try:
        # Pillow reads only the header here, so a huge image is refused before it is decoded.
        with (
            warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning),
            Image.open(path) as head,
        ):
            check_size(path, *head.size)
        image = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR)
    except FileNotFoundError:
        raise UtopiaError(f"The frame {path} is missing.") from None
    except Image.DecompressionBombError:
        raise UtopiaError(f"{path} has too many pixels to read safely. Scale it down.") from None
    except PermissionError:
        raise
    except OSError:
        image = None
    if image is None:
        raise UtopiaError(f"{path} is corrupt, cut short or not an image. Replace it.")
    return image


def write_jpeg(path: Path, image: np.ndarray) -> None:
    import cv2

    # Python does the writing, because cv2.imwrite does not raise on a full disk.
    path.write_bytes(cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 95])[1].tobytes())


def check_size(path: Path, width: int, height: int) -> None:
    if max(width, height) > MAX_IMAGE_SIDE:
        raise UtopiaError(f"{path} is {width}x{height}. The limit is {MAX_IMAGE_SIDE:,} pixels a side: scale it down.")


def _natural_order(name: str) -> list[str | int]:
    pieces = re.split(r"(\d+)", name.rpartition(".")[0].lower())
    return [int(piece) if position % 2 else piece for position, piece in enumerate(pieces)]
