"""COCO-video JSON, as mmdet's converters write it and as TAO ships, and results in COCO's JSON."""

import json
import logging
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from utopia.errors import UtopiaError
from utopia.formats.frame_names import natural_order
from utopia.formats.images import ImageFolder, image_names
from utopia.formats.labels import Labels, ListedLabels, sort_labels
from utopia.formats.limits import MAX_BOXES_PER_FRAME, MAX_FPS, MAX_FRAME_NUMBER
from utopia.formats.rules import COCO_VIDEO, MOT17, MOT20, TAO, Rules
from utopia.formats.seqinfo import SequenceInfo
from utopia.formats.text import read_text
from utopia.rows import Rows

logger = logging.getLogger(__name__)

TAO_FPS = 30.0
Entry = dict[str, Any]


@dataclass(frozen=True, eq=False)
class CocoVideo:
    """One video of a file. Frame n is the image whose `frame_id` or `frame_index` is n - 1.

    Attributes:
        file_names: of the images that the file lists, in the order of `labels.numbers`.
    """

    name: str
    info: SequenceInfo
    rules: Rules
    labels: ListedLabels
    file_names: tuple[str, ...]


def read_coco(path: Path) -> list[CocoVideo]:
    content = _load(path)
    if not isinstance(content, dict) or not content.get("videos"):
        raise UtopiaError(f"{path} lists no `videos`, so it is not COCO-video JSON.")
    with _explained(path):
        categories = sorted(content["categories"], key=lambda each: each["id"])
        names = tuple(str(each["name"]) for each in categories)
        class_of = {each["id"]: index for index, each in enumerate(categories)}
        class_of |= {old["id"]: index for index, each in enumerate(categories) for old in each.get("merged", ())}
        images, annotations, video_of = defaultdict(list), defaultdict(list), {}
        for image in content["images"]:
            images[image["video_id"]].append(image)
            video_of[image["id"]] = image["video_id"]
        for entry in content.get("annotations", ()):
            annotations[_look_up(video_of, entry, "image_id", path)].append(entry)
        return [
            _video(path, video, images[video["id"]], annotations[video["id"]], names, class_of)
            for video in content["videos"]
            if images[video["id"]]
        ]


def read_coco_results(
    path: Path, listed: Mapping[str, ListedLabels | None], are_tracks: bool = True
) -> dict[str, Rows]:
    """Each video's rows from a list of `image_id`, `category_id`, `bbox`, `score` and, in tracks, `track_id`."""
    content = _load(path)
    if not isinstance(content, list):
        raise UtopiaError(f"{path} is not a list of results, each with image_id, category_id, bbox and score.")
    videos = {name: labels for name, labels in listed.items() if labels and labels.frame_of_image}
    if len(videos) < len(listed):
        raise UtopiaError(f"{path} names frames by the ids of a COCO-video file, so the labels must be that file.")
    video_of = {image: name for name, labels in videos.items() for image in labels.frame_of_image}
    entries = defaultdict(list)
    with _explained(path):
        for entry in content:
            entries[video_of.get(entry["image_id"])].append(entry)
        if content and list(entries) == [None]:
            raise UtopiaError(f"No image_id in {path} is an image of these videos. Is it for other labels?")
        results = {}
        for name, labels in videos.items():
            rows = _rows(path, entries[name], labels.frame_of_image, labels.class_of_category)
            rows = replace(rows, scores=np.array([each["score"] for each in entries[name]], float))
            if are_tracks:
                _refuse_repeated_ids(path, name, rows)
            results[name] = (rows if are_tracks else replace(rows, ids=np.full(len(rows), -1))).by_frame()
        return results


def find_image_root(path: Path, videos: list[CocoVideo]) -> Path | None:
    """The folder from which the file's names start: near the file, as in `MOT17/train` beside `MOT17/annotations`."""
    near = [path.parent, path.parent.parent]
    near += [folder / name for folder in near for name in ("images", "frames")]
    folders = dict.fromkeys([*near, *(child for folder in near for child in sorted(folder.glob("*/")))])
    samples = [video.file_names[0] for video in videos[:: len(videos) // 20 + 1]]
    counts = {folder: sum(_exists(folder / name) for name in samples) for folder in folders}
    best = max(counts.values())
    found = list({folder.resolve(): folder for folder, count in counts.items() if count == best > 0}.values())
    if samples and Path(samples[0]).is_absolute():
        return path.parent
    named = [folder for folder in found if folder.name in re.split(r"[\W_]", path.stem)] or found
    if len(named) > 1:
        logger.warning(f"{path}: both {named[0]} and {named[1]} hold {samples[0]}. Say which with `images`.")
    return named[0] if len(named) == 1 else None


def find_images(video: CocoVideo, root: Path | None) -> tuple[ImageFolder | None, ImageFolder | None]:
    """All of the video's frames, and those that the file lists. None for what is not there."""
    if root is None or not _exists(root / video.file_names[0]):
        return None, None
    listed = ImageFolder(root, video.file_names)
    if video.info.length:
        return listed, listed
    folder = listed.path_of(1).parent
    names = tuple(sorted(image_names(folder), key=natural_order))
    in_place = (
        names[number - 1 : number] == (PurePosixPath(name).name,)
        for number, name in zip(video.labels.numbers.tolist(), video.file_names, strict=True)
    )
    return ImageFolder(folder, names) if all(in_place) else None, listed


def _exists(path: Path) -> bool:
    try:
        return path.is_file()
    except PermissionError:  # a neighbouring folder that is someone else's
        return False


def _load(path: Path) -> Any:
    try:
        return json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise UtopiaError(f"{path}, line {error.lineno}: it is cut short or not JSON ({error.msg}).") from None


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except KeyError as error:
        raise UtopiaError(f"{path}: an entry lacks its {error}, which COCO's format needs.") from None
    except (TypeError, ValueError, AttributeError, OverflowError) as error:
        raise UtopiaError(f"{path}: an entry is not as COCO's format has it: {error}.") from None


def _look_up(known: Mapping[Any, Any], entry: Entry, key: str, path: Path) -> Any:
    if entry[key] not in known:
        raise UtopiaError(f"{path}: the labels list no {key} {entry[key]!r}, as in {str(entry)[:100]}.")
    return known[entry[key]]


def _video(
    path: Path,
    video: Entry,
    images: list[Entry],
    entries: list[Entry],
    names: tuple[str, ...],
    class_of: dict[Any, int],
) -> CocoVideo:
    name = re.sub(r"[/\\]", "-", str(video.get("name") or video.get("file_name") or video["id"]))
    frame_of = {each["id"]: int(each["frame_index" if "frame_index" in each else "frame_id"]) + 1 for each in images}
    images = sorted(images, key=lambda image: frame_of[image["id"]])
    numbers = np.array([frame_of[image["id"]] for image in images])
    if numbers[0] < 1 or numbers[-1] > MAX_FRAME_NUMBER or not np.diff(numbers).all():
        raise UtopiaError(f"{path}: the images of {name} must each have their own frame_id, counted from 0.")

    rules = TAO if "neg_category_ids" in video else COCO_VIDEO
    if entries and "mot_conf" in entries[0]:  # mmdet's converter keeps MOTChallenge's flags and categories
        rules = MOT20 if "mot20" in name.lower() else MOT17
    rows = _rows(path, entries, frame_of, class_of)
    counts = [each.get("mot_conf", 1) != 0 and not each.get("iscrowd") and not each.get("ignore") for each in entries]
    rows = replace(rows, scores=np.array(counts, float))
    has_identities = not len(rows) or bool((rows.ids >= 0).any())
    rows.ids[rows.ids < 0] = rows.ids.max(initial=0) + 1 + np.arange((rows.ids < 0).sum())
    _refuse_repeated_ids(path, name, rows[rows.scores != 0])
    absent, incomplete = (
        tuple(class_of[each] for each in video.get(key, ()) if each in class_of)
        for key in ("neg_category_ids", "not_exhaustive_category_ids")
    )
    categories = np.array([each["category_id"] for each in entries])
    visibility = np.array([each.get("visibility", 1) for each in entries], float)
    read = partial(_labels, rows, categories, visibility, numbers, absent, incomplete)

    fps = float(video.get("fps") or 0) or (TAO_FPS if rules == TAO else None)
    if fps is not None and not 0 < fps <= MAX_FPS:
        raise UtopiaError(f"{path}: the fps of {name} is {fps:g}, but must be above 0 and at most {MAX_FPS:,}.")
    sized = images[0] if "width" in images[0] else video
    size = (int(sized["width"]), int(sized["height"])) if "width" in sized else None
    info = SequenceInfo(len(numbers) if numbers[-1] == len(numbers) else None, fps, size)
    labels = ListedLabels(names, numbers, read, has_identities, frame_of_image=frame_of, class_of_category=class_of)
    return CocoVideo(name, info, rules, labels, tuple(str(each["file_name"]).replace("\\", "/") for each in images))


def _rows(path: Path, entries: list[Entry], frame_of: Mapping[Any, int], class_of: Mapping[Any, int]) -> Rows:
    """With the score 1, and the id -1 where an entry has none."""
    frames = np.array([frame_of[each["image_id"]] for each in entries], np.int64)
    if np.unique(frames, return_counts=True)[1].max(initial=0) > MAX_BOXES_PER_FRAME:
        raise UtopiaError(f"{path}: an image has more boxes than the limit of {MAX_BOXES_PER_FRAME:,}.")
    ids = np.array([each.get("instance_id", each.get("track_id", -1)) for each in entries], np.int64)
    classes = np.array([_look_up(class_of, each, "category_id", path) for each in entries], np.int64)
    boxes = np.array([each["bbox"] for each in entries], float).reshape(len(entries), 4)
    return Rows(frames, ids, np.c_[boxes[:, :2], boxes[:, :2] + boxes[:, 2:]], np.ones(len(ids)), classes)


def _refuse_repeated_ids(path: Path, video: str, rows: Rows) -> None:
    pairs, counts = np.unique(np.c_[rows.frames, rows.ids], axis=0, return_counts=True)
    if (counts > 1).any():
        frame, identity = pairs[counts.argmax()]
        cause = "boxes without a track_id" if identity < 0 else f"the identity {identity} twice"
        raise UtopiaError(f"{path}: frame {frame} of {video} has {cause}.")


def _labels(
    rows: Rows,
    categories: np.ndarray,
    visibility: np.ndarray,
    numbers: np.ndarray,
    absent: tuple[int, ...],
    incomplete: tuple[int, ...],
    rules: Rules,
) -> Labels:
    if rules.class_names is not None:  # a data set's own rules go by its own category numbers
        rows = replace(rows, classes=categories.astype(np.int64) - 1)
    return replace(sort_labels(rows, visibility, rules), frames=numbers, absent=absent, incomplete=incomplete)
