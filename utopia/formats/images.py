"""Frames stored as image files, or as the pages of one."""

import hashlib
import os
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from utopia.errors import UtopiaError
from utopia.formats.frame import Timing
from utopia.formats.frame_names import one_series, order_frames
from utopia.formats.levels import Levels, spread
from utopia.formats.limits import MAX_IMAGE_SIDE

if TYPE_CHECKING:
    from PIL.Image import Image

STACK_SUFFIXES = (".tif", ".tiff", ".webp", ".png")
IMAGE_SUFFIXES = (*STACK_SUFFIXES, ".jpg", ".jpeg", ".jfif", ".bmp", ".pgm", ".ppm", ".pnm", ".jp2")
DESCRIPTION_TAG, ORIENTATION_TAG = 270, 274
PAGES_AT_ONCE = 16  # each reading of a stack walks through the pages before it


@dataclass(frozen=True)
class ImageFolder:
    """Frame n is the n-th of `names`."""

    folder: Path
    names: tuple[str, ...]
    timing: Timing = field(default=Timing(), compare=False, kw_only=True)

    @classmethod
    def open(cls, folder: Path) -> "ImageFolder | None":
        """None if it has no images."""
        return cls.of(folder, one_series(folder, names)) if (names := image_names(folder)) else None

    @classmethod
    def of(cls, folder: Path, names: list[str]) -> "ImageFolder":
        frames, timing = order_frames(folder, names)
        return cls(folder, frames, timing=timing)

    @property
    def length(self) -> int:
        return len(self.names)

    def path_of(self, number: int) -> Path:
        return self.folder / self.names[number - 1]

    @cached_property
    def size(self) -> tuple[int, int]:
        """(width, height) of the first frame that was read."""
        height, width = next(self.images([1])).shape[:2]
        return width, height

    def images(self, numbers: Sequence[int]) -> Iterator[np.ndarray]:
        """The (H, W, 3) BGR uint8 images of these frames."""
        for number, image in zip(numbers, self._stored(numbers), strict=True):
            if image.shape[1::-1] != self.__dict__.setdefault("size", image.shape[1::-1]):
                raise UtopiaError(
                    f"{self.path_of(number)} is {image.shape[1]}x{image.shape[0]} at frame {number}, but another frame "
                    f"is {self.size[0]}x{self.size[1]}. All frames of a sequence must have one size."
                )
            yield _in_8_bits(image, None if image.dtype == np.uint8 else self._levels)

    def numbers_in_names(self) -> list[int] | None:
        """The images' names if they are all numbers, since CVAT's exports then call the frames by them."""
        stems = [name.rpartition(".")[0] for name in self.names]
        is_numbered = len(stems) == self.length and all(stem.isdecimal() for stem in stems)
        return [int(stem) for stem in stems] if is_numbered else None

    def fingerprint(self, last: int) -> bytes:
        """Of frames 1 to `last`: all their names and sizes, and the bytes of some."""
        paths = [self.path_of(number) for number in range(1, last + 1)]
        digest = hashlib.sha1(ascii([(path.name, path.stat().st_size) for path in paths]).encode())
        for number in spread(last):
            digest.update(paths[number - 1].read_bytes())
        return digest.digest()

    @cached_property
    def _levels(self) -> Levels:
        def readable() -> Iterator[np.ndarray]:
            for number in spread(self.length):
                try:
                    yield from self._stored([number])
                except UtopiaError:  # it is named when its turn comes
                    continue

        return Levels.of(image for image in readable() if image.dtype != np.uint8)

    def _stored(self, numbers: Sequence[int]) -> Iterator[np.ndarray]:
        return (_read_stored(self.path_of(number)) for number in numbers)


@dataclass(frozen=True)
class OffsetImageFolder(ImageFolder):
    """MOTSynth's frames, found without listing a million files: frame n is the file numbered n - `offset`."""

    offset: int

    def path_of(self, number: int) -> Path:
        return self.folder / f"{max(number - self.offset, 0):04d}.jpg"


@dataclass(frozen=True)
class ImageStack(ImageFolder):
    """The pages of one TIFF, or the frames of an animated WebP or PNG. `names` holds that file alone."""

    pages: int

    @classmethod
    def open(cls, path: Path) -> "ImageStack | None":
        """None if it is not an image of several pages."""
        if path.suffix.lower() not in STACK_SUFFIXES:
            return None
        with _header(path) as head:
            if head is None or not _has_pages(head):
                return None
            pages, description = getattr(head, "n_frames", 1), str(head.getexif().get(DESCRIPTION_TAG, ""))
            milliseconds = [] if head.format == "TIFF" else [_duration(head, page) for page in range(pages)]
        stated = dict(re.findall(r"^(images|channels|slices|frames|finterval)=([\d.]+)$", description, re.MULTILINE))
        if (
            int(stated.get("images", pages)) != pages
            or int(stated.get("frames", pages)) != pages
            or "channels" in stated
        ):
            raise UtopiaError(f"{path} does not hold one page for each moment. Save one channel and slice, under 4 GB.")
        timing = Timing(1 / interval) if (interval := float(stated.get("finterval", 0))) else Timing()
        if milliseconds and all(milliseconds):
            timing = Timing.of(np.cumsum([0, *milliseconds[:-1]]) / 1000, 0.001)
        return cls(path.parent, (path.name,), pages, timing=timing)

    @property
    def length(self) -> int:
        return self.pages

    def path_of(self, number: int) -> Path:
        return self.folder / self.names[0]

    def fingerprint(self, last: int) -> bytes:
        with self.path_of(1).open("rb") as file:
            return hashlib.file_digest(file, "sha1").digest()

    def _stored(self, numbers: Sequence[int]) -> Iterator[np.ndarray]:
        return self._pages(numbers) if self.names[0].lower().endswith((".tif", ".tiff")) else self._animation(numbers)

    def _animation(self, numbers: Sequence[int]) -> Iterator[np.ndarray]:
        from PIL import Image

        with Image.open(self.path_of(1)) as animation:
            for number in numbers:
                animation.seek(number - 1)
                yield np.ascontiguousarray(np.asarray(animation.convert("RGB"))[..., ::-1])

    def _pages(self, numbers: Sequence[int]) -> Iterator[np.ndarray]:
        """Through OpenCV, since Pillow would cut colour to 8 bits."""
        import cv2

        path, start, count = self.path_of(1), 1, PAGES_AT_ONCE if isinstance(numbers, range) else 1
        pages: Sequence[np.ndarray] = []
        for number in numbers:
            if not 0 <= number - start < len(pages):
                flags = cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH
                start, pages = number, cv2.imreadmulti(str(path), number - 1, count, flags=flags)[1]
            if not pages:
                raise UtopiaError(f"{path} is corrupt or cut short at page {number}. Replace it.")
            yield pages[number - start]


def image_names(folder: Path) -> list[str]:
    """The names of a folder's images, hidden files aside. Empty if there is no such folder."""
    names = os.listdir(folder) if folder.is_dir() else []
    return [name for name in names if name.lower().endswith(IMAGE_SUFFIXES) and not name.startswith(".")]


def read_image(path: Path) -> np.ndarray:
    """(H, W, 3) BGR uint8, turned as its EXIF tag says."""
    image = _read_stored(path)
    return _in_8_bits(image, None if image.dtype == np.uint8 else Levels.of([image]))


def image_size(path: Path) -> tuple[int, int]:
    """(width, height) of what `read_image` gives."""
    with _header(path) as head:
        if head and head.format == "JPEG":
            return head.size[::-1] if head.getexif().get(ORIENTATION_TAG, 1) > 4 else head.size
        if head and head.format != "TIFF" and "exif" not in head.info:
            return head.size
    height, width = _read_stored(path).shape[:2]
    return width, height


def _in_8_bits(image: np.ndarray, levels: Levels | None) -> np.ndarray:
    import cv2

    if levels:
        return levels.apply(image)
    return image if image.ndim == 3 else cv2.cvtColor(image, cv2.COLOR_GRAY2BGR)


def _read_stored(path: Path) -> np.ndarray:
    """(H, W) or (H, W, 3), in the file's own type of number."""
    import cv2

    with _header(path) as head:
        if head and _has_pages(head):
            raise UtopiaError(f"{path} holds several frames, so it is not one frame of a folder. Name the file itself.")
    data = np.fromfile(path, np.uint8)
    if not data.size or (image := cv2.imdecode(data, cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH)) is None:
        raise UtopiaError(f"{path} is corrupt, cut short or not an image. Replace it.")
    check_size(path, *image.shape[1::-1])
    return image


@contextmanager
def _header(path: Path) -> Iterator["Image | None"]:
    """The image before it is decoded, so that a huge one is refused at once. None for kinds that only OpenCV reads."""
    from PIL import Image, UnidentifiedImageError

    try:
        with warnings.catch_warnings(action="ignore"):
            try:
                head = Image.open(path)
            except UnidentifiedImageError:
                yield None
                return
            with head:
                check_size(path, *head.size)
                yield head
    except FileNotFoundError:
        raise UtopiaError(f"The frame {path} is missing.") from None
    except Image.DecompressionBombError:
        raise UtopiaError(f"{path} has too many pixels to read safely. Scale it down.") from None
    except PermissionError:
        raise
    except (OSError, SyntaxError, TypeError, EOFError):  # all are Pillow's ways to say so
        raise UtopiaError(f"{path} is corrupt, cut short or not an image. Replace it.") from None


def _has_pages(head: "Image") -> bool:
    """A photograph's second picture is its thumbnail or its depth map."""
    if head.format != "TIFF":
        return head.format != "MPO" and getattr(head, "is_animated", False)
    if not getattr(head, "is_animated", False):
        return bool(re.search(r"^images=(?!1$)", str(head.getexif().get(DESCRIPTION_TAG, "")), re.MULTILINE))
    size = head.size
    head.seek(1)
    is_alike = head.size == size
    head.seek(0)
    return is_alike


def _duration(head: "Image", page: int) -> float:
    head.seek(page)
    head.load()
    return head.info.get("duration", 0)


def write_jpeg(path: Path, image: np.ndarray) -> None:
    import cv2

    # Python does the writing, because cv2.imwrite does not raise on a full disk.
    path.write_bytes(cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 95])[1].tobytes())


def check_size(path: Path | str, width: int, height: int) -> None:
    if max(width, height) > MAX_IMAGE_SIDE:
        raise UtopiaError(f"{path} is {width}x{height}. The limit is {MAX_IMAGE_SIDE:,} pixels a side: scale it down.")
