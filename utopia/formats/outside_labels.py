"""Labels that lie apart from their video: finding them, and telling which frame each is for."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

import numpy as np

from utopia.errors import UtopiaError
from utopia.formats.coco import read_coco
from utopia.formats.frame_names import natural_order
from utopia.formats.images import ImageFolder, image_names, read_image
from utopia.formats.labels import ListedLabels, read_class_names, read_labels
from utopia.formats.rules import CVAT, MOT17, YOLO, Rules
from utopia.formats.video import VideoFile
from utopia.formats.yolo import YoloFolder

Footage = ImageFolder | VideoFile
COMPARED_IMAGES = 5
SAME_PICTURE = 12  # grey levels: the mean difference that compression and resizing leave


def find_labels(path: Path, name: str, footage: Footage, is_alone: bool) -> tuple[Rules, ListedLabels] | None:
    """What a CVAT export, a COCO-video file or a YOLO folder holds for the video called `name`, if anything.

    If the video `is_alone`, labels of one video are taken for its own whatever they call it.
    """
    if not path.exists():
        raise UtopiaError(f"{path} does not exist. Check the path.")
    if (path / "gt/gt.txt").is_file():
        return _from_cvat(path, footage)
    if yolo := YoloFolder.at(path.absolute()):
        return _from_yolo(yolo, name, footage, is_alone)
    return _from_coco(path, name, footage, is_alone) if path.suffix.lower() == ".json" else None


def _from_cvat(folder: Path, footage: Footage) -> tuple[Rules, ListedLabels]:
    file = folder / "gt/gt.txt"
    rules = CVAT if file.with_name("labels.txt").is_file() else replace(MOT17, is_assumed=True)
    # An export numbers the frames that it holds. Where it has their images, those tell the true frames.
    exported = ImageFolder(folder / "img1", tuple(sorted(image_names(folder / "img1"), key=natural_order)))
    numbers = _by_name(exported.names, footage) or _cvat_frames(exported.names)
    numbered = exported if numbers else footage
    names = numbered.numbers_in_names() if isinstance(numbered, ImageFolder) else None
    labels = read_labels(file, rules, numbered.length, names, footage.size)
    if numbers:
        _refuse_outside(folder, max(numbers), footage)
        labels = labels.renumbered(np.arange(1, len(numbers) + 1), np.array(numbers))
    boxed = np.unique(np.concatenate([part.frames for part in labels.parts]))
    return labels.rules, ListedLabels(read_class_names(file, rules), boxed, labels.under)


def _from_coco(path: Path, name: str, footage: Footage, is_alone: bool) -> tuple[Rules, ListedLabels] | None:
    videos = read_coco(path)
    named = [each for each in videos if name in (each.name, each.name.rpartition(".")[0])]
    named = named or [each for each in videos if each.name.endswith(f"-{name}")]
    if len(named) != 1 and is_alone and len(videos) > 1:
        raise UtopiaError(f"{path} has {len(videos)} videos, such as {videos[0].name}, and not one called {name}.")
    if len(named) != 1 and not is_alone:
        return None
    (video,) = named or videos
    if video.info.size not in (None, footage.size):
        raise UtopiaError(
            "{} labels frames of {}x{}, but {} is {}x{}.".format(path, *video.info.size or (), name, *footage.size)
        )
    numbers = _by_name([PurePosixPath(each).name for each in video.file_names], footage)
    labels = video.labels.renumbered(video.labels.numbers, np.array(numbers)) if numbers else video.labels
    _refuse_outside(path, int(labels.numbers[-1]), footage)
    return video.rules, labels


def _from_yolo(yolo: YoloFolder, name: str, footage: Footage, is_alone: bool) -> tuple[Rules, ListedLabels] | None:
    folders = yolo.image_folders()
    own = footage.folder.resolve() if isinstance(footage, ImageFolder) else None
    named = [each for each in folders if each.name == name or each.resolve() == own]
    items: list[tuple[Path, Path | None]] = []  # each label file, which need not exist, and its image
    for folder in named or folders:
        labels = yolo.label_folder(folder)
        files: dict[Path, Path | None] = {each: None for each in labels.glob("*.txt") if each.name != "classes.txt"}
        items += (files | {labels / f"{_stem(each)}.txt": folder / each for each in image_names(folder)}).items()
    if not named:
        prefixed = [item for item in items if re.match(rf"{re.escape(name)}[\W_]", item[0].name)]
        items = prefixed or (items if is_alone else [])
    if not items:
        return None
    items.sort(key=lambda item: natural_order(item[0].name))
    numbers = _by_name([file.name for file, _ in items], footage) or _by_number(yolo.place, items, footage)
    if repeated := [number for number, count in Counter(numbers).items() if count > 1]:
        first, second, *_ = (file for number, (file, _) in zip(numbers, items, strict=True) if number == repeated[0])
        raise UtopiaError(f"{first} and {second} would both label frame {repeated[0]}. Give this video's labels alone.")
    return YOLO, yolo.labels({number: file for number, (file, _) in zip(numbers, items, strict=True)}, footage.size)


def _stem(name: str) -> str:
    return name.rpartition(".")[0]


def _by_name(names: Sequence[str], footage: Footage) -> list[int] | None:
    """The frames whose images have these names, suffixes aside. None unless all are there."""
    if not isinstance(footage, ImageFolder):
        return None
    number_of = {_stem(name): number for number, name in enumerate(footage.names, 1)}
    return [number_of[_stem(name)] for name in names] if all(_stem(name) in number_of for name in names) else None


def _cvat_frames(names: Sequence[str]) -> list[int] | None:
    found = [match for name in names if (match := re.fullmatch(r"frame_(\d{6,})", _stem(name)))]
    return [int(match[1]) + 1 for match in found] if len(found) == len(names) else None


def _by_number(place: Path, items: list[tuple[Path, Path | None]], footage: Footage) -> list[int]:
    """The frames of files that end in a number. It may count from 0 or from 1, which the pictures tell."""
    ends = [re.search(r"(\d+)\D*$", re.sub(r"_\w+\.rf\.\w+$", "", file.stem)) for file, _ in items]
    if len(counts := [int(end[1]) for end in ends if end]) < len(items):
        raise UtopiaError(f"The files in {place} are named neither as the video's frames nor by their numbers.")
    offsets = [offset for offset in (0, 1) if min(counts) + offset >= 1 and max(counts) + offset <= footage.length]
    if not offsets:
        _refuse_outside(place, max(counts) + (min(counts) == 0), footage)
    pictured = [(count, image) for count, (_, image) in zip(counts, items, strict=True) if image]
    if samples := pictured[:: len(pictured) // COMPARED_IMAGES + 1]:
        differences = {
            offset: np.mean([_difference(image, footage, count + offset) for count, image in samples])
            for offset in offsets
        }
        offsets = [min(differences, key=lambda offset: float(differences[offset]))]
        if differences[offsets[0]] > SAME_PICTURE:
            raise UtopiaError(
                f"The images in {place} are not the video's frames of those numbers. "
                "Name each by its frame, or give their folder as one more source."
            )
    if len(offsets) > 1:
        raise UtopiaError(f"The labels in {place} may count frames from 0 or from 1. Put their images in images/.")
    return [count + offsets[0] for count in counts]


def _difference(path: Path, footage: Footage, number: int) -> float:
    import cv2

    image, (frame,) = read_image(path), footage.images([number])
    return float(cv2.absdiff(image, cv2.resize(frame, image.shape[1::-1], interpolation=cv2.INTER_AREA)).mean())


def _refuse_outside(path: Path, highest: int, footage: Footage) -> None:
    if highest > footage.length:
        raise UtopiaError(f"{path} labels frame {highest}, but the video ends at frame {footage.length}.")
