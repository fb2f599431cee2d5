"""YOLO folders: `images/` beside `labels/`, with a file of `class x y width height` for each image."""

import logging
import os
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from utopia.errors import UtopiaError
from utopia.formats.frame_names import natural_order
from utopia.formats.images import ImageFolder, image_names, image_size
from utopia.formats.labels import Labels, ListedLabels, sort_labels
from utopia.formats.limits import MAX_BOXES_PER_FRAME
from utopia.formats.rules import Rules
from utopia.formats.text import read_text
from utopia.geometry import to_corners
from utopia.rows import Rows

logger = logging.getLogger(__name__)

YAML_SUFFIXES = (".yaml", ".yml")
NAME_LISTS = ("classes.txt", "labels/classes.txt", "obj.names")
DEEPEST = 4  # folders from the names down to the images, as in train/images/video


@dataclass(frozen=True)
class YoloFolder:
    """A YOLO data set, or the part of one that lies under `place`.

    Attributes:
        root: the folder with the file of class names.
        has_keypoints: what follows a box in a row are keypoints, and not an outline.
    """

    place: Path
    root: Path
    class_names: tuple[str, ...]
    has_keypoints: bool

    @classmethod
    def at(cls, path: Path) -> "YoloFolder | None":
        """From its data.yaml, its folder or a folder inside it. None if `path` is no part of a YOLO data set."""
        if path.suffix.lower() in YAML_SUFFIXES and path.is_file():
            if found := cls._described_by(path, path.parent):
                return found
            raise UtopiaError(f"{path} has no `names`, so it does not describe a YOLO data set.")
        for root in [path, *path.parents[:DEEPEST]] if path.is_dir() else []:
            inner = path.relative_to(root).parts
            if not any(each.is_dir() for each in [root / "labels", *root.glob("*/labels")]):
                continue
            if inner and "images" not in inner and not (path / "images").is_dir():
                continue
            yamls = sorted((each for suffix in YAML_SUFFIXES for each in root.glob(f"*{suffix}")), key=_yaml_rank)
            for file in [*yamls, *(root / name for name in NAME_LISTS if (root / name).is_file())]:
                if found := cls._described_by(file, path, root):
                    return found
        return None

    @classmethod
    def _described_by(cls, file: Path, place: Path, root: Path | None = None) -> "YoloFolder | None":
        if file.suffix.lower() not in YAML_SUFFIXES:
            return cls(place, root or place, tuple(filter(None, map(str.strip, read_text(file).split("\n")))), False)
        content = _read_yaml(file)
        names = content.get("names") if isinstance(content, dict) else None
        if isinstance(names, dict) and set(names) == set(map(str, range(len(names)))):
            names = [names[str(index)] for index in range(len(names))]
        if names is not None and not (isinstance(names, list) and names):
            raise UtopiaError(f"{file}: `names` must list the classes, or number them from 0 without a gap.")
        return cls(place, root or place, tuple(map(str, names)), "kpt_shape" in content) if names else None

    def image_folders(self) -> list[Path]:
        """Each folder under `place` that has images, or labels for images that are not there."""
        found = set()
        for folder, children, files in os.walk(self.place, followlinks=True):
            parts = Path(folder).relative_to(self.root).parts
            children[:] = [name for name in children if not name.startswith(".") and len(parts) < DEEPEST]
            if "images" in parts and image_names(Path(folder)):
                found.add(Path(folder))
            elif "labels" in parts and any(name.endswith(".txt") and name != "classes.txt" for name in files):
                found.add(self._beside(Path(folder), "labels", "images"))
        return sorted(found)

    def label_folder(self, images: Path) -> Path:
        return self._beside(images, "images", "labels")

    def sequences(self) -> dict[str, ImageFolder]:
        """The images of each folder, and of each size in it, by name. Of a set with splits, those for training."""
        folders = self.image_folders()
        if self.place == self.root:
            folders = [each for each in folders if self._inner(each)[:1] in (["train"], ["training"])] or folders
        found = {}
        for folder in folders:
            by_size = defaultdict(list)
            for name in sorted(image_names(folder), key=natural_order):
                by_size[image_size(folder / name)].append(name)
            name = "-".join(self._inner(folder)) or self.root.name
            for (width, height), names in by_size.items():
                images = ImageFolder.of(folder, names) if len(by_size) == 1 else ImageFolder(folder, tuple(names))
                found[name if len(by_size) == 1 else f"{name}-{width}x{height}"] = images
        return found

    def labels(self, files: dict[int, Path], size: tuple[int, int]) -> ListedLabels:
        """From each frame's file, for frames of this (width, height)."""
        read = partial(self._read, files, size)
        return ListedLabels(self.class_names, np.array(sorted(files), np.int64), read, has_identities=False)

    def _inner(self, folder: Path) -> list[str]:
        return [part for part in folder.relative_to(self.root).parts if part != "images"]

    def _beside(self, folder: Path, own: str, other: str) -> Path:
        parts = list(folder.relative_to(self.root).parts)
        parts[len(parts) - 1 - parts[::-1].index(own)] = other
        return self.root.joinpath(*parts)

    def _read(self, files: dict[int, Path], size: tuple[int, int], rules: Rules) -> Labels:
        there = {number: file for number, file in sorted(files.items()) if file.is_file()}
        if not there:
            logger.warning(f"There is no label file such as {files[min(files)]}, so all those images count as empty.")
        table = np.array([[number, *row] for number, file in there.items() for row in self._rows(file)]).reshape(-1, 6)
        frames, classes = table[:, :2].astype(np.int64).T
        boxes = to_corners(table[:, 2:]) * np.array(size * 2)
        rows = Rows(frames, np.arange(1, len(table) + 1), boxes, np.ones(len(table)), classes)
        return replace(sort_labels(rows, np.ones(len(rows)), rules), frames=np.array(sorted(files), np.int64))

    def _rows(self, file: Path) -> list[list[float]]:
        rows = []
        for number, line in enumerate(read_text(file).split("\n"), 1):
            if not line.strip():
                continue
            try:
                index, *values = map(float, line.split())
            except ValueError:
                index, values = 0, []
            if len(values) >= 6 and len(values) % 2 == 0 and not self.has_keypoints:  # an outline
                (left, top), (right, bottom) = (extreme(np.reshape(values, (-1, 2)), 0) for extreme in (np.min, np.max))
                values = [(left + right) / 2, (top + bottom) / 2, right - left, bottom - top]
            if len(values) < 4 or not all(-0.5 <= value <= 1.5 for value in values[:4]):
                raise UtopiaError(
                    f"{file}, line {number}: expected `class x y width height` from 0 to 1, not {line[:60]!r}."
                )
            if not (index.is_integer() and 0 <= index < len(self.class_names)):
                raise UtopiaError(
                    f"{file}, line {number}: there is no class {index:g}. {len(self.class_names)} are named, from 0."
                )
            rows.append([index, *values[:4]])
        if len(rows) > MAX_BOXES_PER_FRAME:
            raise UtopiaError(f"{file} has more boxes than the limit of {MAX_BOXES_PER_FRAME:,}.")
        return rows


def _yaml_rank(file: Path) -> tuple[bool, str]:
    return file.stem not in ("data", "dataset"), file.name


def _read_yaml(file: Path) -> Any:
    import yaml

    try:
        return yaml.load(read_text(file), yaml.BaseLoader)  # it builds only text, so a class called `no` stays one
    except yaml.YAMLError as error:
        raise UtopiaError(f"{file} is not YAML: {' '.join(str(error).split())}") from None
