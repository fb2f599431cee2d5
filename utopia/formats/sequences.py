"""Finding and opening sequences in the layouts that data sets ship in."""

import os
import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path

from utopia.errors import UtopiaError
from utopia.formats.coco import CocoVideo, find_image_root, find_images, read_coco
from utopia.formats.export import write_sequence
from utopia.formats.footage import footage_in
from utopia.formats.frame import Timing
from utopia.formats.images import ImageFolder, ImageStack, OffsetImageFolder, image_size
from utopia.formats.labelled_video import Sequence
from utopia.formats.labels import Labels, read_labels
from utopia.formats.limits import MAX_FPS, MAX_FRAME_NUMBER
from utopia.formats.rules import CVAT, DANCETRACK, MOT17, MOT20, MOTSYNTH, MOTSYNTH_FRAME_OFFSET, VISDRONE, YOLO, Rules
from utopia.formats.seqinfo import SEQINFO, SequenceInfo, read_seqinfo
from utopia.formats.video import VideoFile
from utopia.formats.yolo import YAML_SUFFIXES, YoloFolder

__all__ = ["Labels", "Sequence", "find_sequences", "open_sequence", "write_sequence"]

ASSUMED_FPS = 30.0
MOT17_DETECTORS = ("FRCNN", "SDP", "DPM")  # in order of preference

Opener = Callable[[], Sequence]


def open_sequence(path: str | Path, fps: float | None = None, frame_offset: int = MOTSYNTH_FRAME_OFFSET) -> Sequence:
    """Open a video file, a folder of frames or a sequence folder.

    Args:
        fps: a steady rate, in place of the rate and the times that the source states.
        frame_offset: for MOTSynth only. Label frame n is the image numbered n - `frame_offset`.

    No label file is opened, unless the sequence has neither frames nor a stated length.
    """
    path = _existing(path)
    parent, root = path.parent.name, path.parent.parent
    if parent in ("mot_annotations", "frames") and _is_motsynth(root):
        sequence = _open_motsynth(root, path.name, frame_offset)
    elif parent in ("sequences", "annotations") and _is_visdrone(root):
        sequence = _open_visdrone(root, path.name.removesuffix(".txt"))
    elif path.suffix.lower() in (".json", *YAML_SUFFIXES) or YoloFolder.at(path):
        sequence, *others = find_sequences(path)
        if others:
            raise UtopiaError(
                f"{path} holds {len(others) + 1} sequences, such as {sequence.name}. Choose one with --sequence."
            )
    elif path.is_dir():
        sequence = _open_folder(path)
    else:
        video = ImageStack.open(path) or VideoFile.open(path)
        sequence = _assemble(path.stem, path, SequenceInfo(video.length), video, MOT17, None)
    return _at_rate(sequence, fps)


def find_sequences(
    path: str | Path,
    names: Iterable[str] | None = None,
    fps: float | None = None,
    frame_offset: int = MOTSYNTH_FRAME_OFFSET,
    images: str | Path | None = None,
) -> list[Sequence]:
    """Open each sequence of a folder, a COCO-video file or a YOLO data set, or the one sequence that `path` is.

    MOT17's three copies of a video count once. `names` picks sequences in that order, and "MOT17-09" finds
    "MOT17-09-FRCNN". `images` is the folder from which a COCO-video file's names start, if it is not near the file.
    The other arguments are as for `open_sequence`.
    """
    path = _existing(path)
    found = _listed_sequences(path, images) or {
        name: partial(open_sequence, place, None, frame_offset) for name, place in _sequence_paths(path).items()
    }
    if not found:
        inner = [child.name for child in sorted(path.iterdir()) if child.is_dir() and _sequence_paths(child)]
        inner += sorted(
            str(file.relative_to(path)) for file in [*path.glob("*.json"), *path.glob("annotations/*.json")]
        )
        hint = f"Try {path / inner[0]}." if inner else "Give a video, a folder of frames or a folder of sequences."
        raise UtopiaError(f"{path} holds no sequences. {hint}")
    by_video: dict[str, Opener] = {}
    for name in sorted(found, key=lambda name: (video_name(name), _detector_rank(name))):
        by_video.setdefault(video_name(name), found[name])
    names = list(by_video) if names is None else [names] if isinstance(names, str) else list(names)
    found = by_video | found
    if missing := [name for name in names if name not in found]:
        there = ", ".join(list(by_video)[:12]) + (", ..." if len(by_video) > 12 else "")
        raise UtopiaError(f"{path} has no sequence {', '.join(missing)}. Add it there, or choose from: {there}.")
    return [_at_rate(found[name](), fps) for name in names]


def video_name(name: str) -> str:
    """A sequence's name without the detector that MOT17 appends."""
    return re.sub(rf"^(MOT17-\d+)-({'|'.join(MOT17_DETECTORS)})$", r"\1", name)


def file_for(sequence: Sequence, folder: Path) -> Path:
    """A sequence's `<name>.txt` in a folder of results or detections. Any of MOT17's copies will do."""
    name, video = sequence.name, video_name(sequence.name)
    for stem in (name, video, *(f"{video}-{detector}" for detector in MOT17_DETECTORS)):
        if (folder / f"{stem}.txt").is_file():
            return folder / f"{stem}.txt"
    raise UtopiaError(f"{folder / name}.txt is missing. Each sequence needs its file, even an empty one.")


def _existing(path: str | Path) -> Path:
    path = Path(path).expanduser()
    if not path.exists():
        raise UtopiaError(f"{path} does not exist. Check the path, or put the data there (see docs/datasets.md).")
    # The layouts go by the names of the folders above. Links are kept, since users link data sets into place.
    return path.resolve() if path.name == ".." else path.absolute()


def _at_rate(sequence: Sequence, fps: float | None) -> Sequence:
    if fps is None:
        return sequence
    if not 0 < fps <= MAX_FPS:
        raise UtopiaError(f"The frame rate must be above 0 and at most {MAX_FPS:,}, not {fps:g}.")
    steps = sequence.steps if sequence.footage and sequence.footage.timing.only_gaps else None
    return replace(sequence, fps=fps, fps_is_assumed=False, steps=steps)


def _listed_sequences(path: Path, images: str | Path | None) -> dict[str, Opener]:
    """The sequences of a COCO-video file or a YOLO data set, by name. Empty for any other layout."""
    found: dict[str, Opener] = {}
    if path.suffix.lower() == ".json" and path.is_file():
        videos = read_coco(path)
        root = _existing(images) if images else find_image_root(path, videos)
        found = {video.name: partial(_open_coco, path, video, root) for video in videos}
        if len(found) < len(videos):
            raise UtopiaError(f"Two videos in {path} have the same name, so their results would clash.")
    elif not _has_mot_layout(path) and (yolo := YoloFolder.at(path)):
        found = {name: partial(_open_yolo, yolo, name, frames) for name, frames in yolo.sequences().items()}
    else:
        return {}
    if not found:
        raise UtopiaError(f"{path} has no images.")
    return found


def _open_coco(path: Path, video: CocoVideo, root: Path | None) -> Sequence:
    footage, listed_images = find_images(video, root)
    length, last = footage.length if footage else video.info.length, int(video.labels.numbers[-1])
    sequence = _assemble(video.name, path, replace(video.info, length=length or last), footage, video.rules, path)
    return replace(sequence, length=length, listed=replace(video.labels, images=listed_images))


def _open_yolo(yolo: YoloFolder, name: str, images: ImageFolder) -> Sequence:
    folder = yolo.label_folder(images.folder)
    files = {number: folder / f"{each.rpartition('.')[0]}.txt" for number, each in enumerate(images.names, 1)}
    sequence = _assemble(name, images.folder, SequenceInfo(images.length), images, YOLO, folder)
    return replace(sequence, listed=yolo.labels(files, image_size(images.path_of(1))))


def _detector_rank(name: str) -> int:
    return next((rank for rank, detector in enumerate(MOT17_DETECTORS) if name.endswith(detector)), -1)


def _is_motsynth(root: Path) -> bool:
    return (root / "mot_annotations").is_dir()


def _is_visdrone(root: Path) -> bool:
    if (root / "sequences").is_dir():
        return not any(_has_mot_layout(child) for child in (root / "sequences").iterdir())
    return any((root / "annotations").glob("*.txt"))


def _has_mot_layout(folder: Path) -> bool:
    return any((folder / name).exists() for name in (SEQINFO, "img1", "gt/gt.txt"))


def _sequence_paths(path: Path) -> dict[str, Path]:
    """Sequence names and the paths that open them."""
    if not path.is_dir():
        return {path.stem: path}
    if _has_mot_layout(path) or (path / "rgb").is_dir():
        return {path.name: path}
    if _is_motsynth(path):
        path = path / "mot_annotations"
    elif _is_visdrone(path):
        path = path / ("sequences" if (path / "sequences").is_dir() else "annotations")
    entries = sorted((each.name, each.is_dir()) for each in os.scandir(path) if not each.name.startswith("."))
    folders, files = ([name for name, is_dir in entries if is_dir == wanted] for wanted in (True, False))
    if path.name == "annotations" and _is_visdrone(path.parent):
        return {name.removesuffix(".txt"): path / name for name in files if name.endswith(".txt")}
    found = {name: path / name for name in folders if _has_mot_layout(path / name) or (path / name / "rgb").is_dir()}
    return footage_in(path, files, [path / name for name in folders], found)


def _open_folder(folder: Path) -> Sequence:
    info = read_seqinfo(folder)
    images = ImageFolder.open(folder / info.image_folder) or ImageFolder.open(folder)
    if images is None and not _has_mot_layout(folder):
        raise UtopiaError(f"{folder} holds no frames, {SEQINFO} or gt/gt.txt. Give the folder of one sequence.")
    if images and info.length and len(images.names) != info.length:
        raise UtopiaError(
            f"{images.folder} holds {len(images.names):,} frames, but {SEQINFO} says {info.length:,}. "
            "Restore the frames or correct seqLength."
        )
    if (folder / "gt/labels.txt").is_file():
        rules = CVAT
    else:
        named = (known for known in (MOT17, MOT20, DANCETRACK) if known.name.lower() in folder.name.lower())
        rules = next(named, replace(MOT17, is_assumed=True))
    info = replace(info, length=len(images.names)) if images else info
    return _assemble(folder.name, folder, info, images, rules, folder / "gt/gt.txt")


def _open_visdrone(root: Path, name: str) -> Sequence:
    images = ImageFolder.open(root / "sequences" / name)
    info = SequenceInfo(len(images.names) if images else None)
    return _assemble(name, root / "sequences" / name, info, images, VISDRONE, root / "annotations" / f"{name}.txt")


def _open_motsynth(root: Path, name: str, frame_offset: int) -> Sequence:
    folder, image_folder = root / "mot_annotations" / name, root / "frames" / name / "rgb"
    info = read_seqinfo(folder)
    if info.length is None:
        raise UtopiaError(f"{folder / SEQINFO} is missing or has no seqLength. It comes with MOTSynth's labels.")
    if not image_folder.is_dir():
        return _assemble(name, folder, info, None, MOTSYNTH, folder / "gt/gt.txt")
    if not 0 <= frame_offset <= info.length:
        raise UtopiaError(f"The frame offset must be from 0 to {info.length}, not {frame_offset}. It is usually 3.")
    images, first, last = OffsetImageFolder(image_folder, (), frame_offset), max(frame_offset, 1), info.length
    for end in (first, last):
        if not images.path_of(end).is_file():
            raise UtopiaError(
                f"{images.path_of(end)} is missing: it is frame {end} at a frame offset of {frame_offset}. "
                "Set the offset that fits your extraction: 3, 1 or 0."
            )
    return _assemble(name, folder, info, images, MOTSYNTH, folder / "gt/gt.txt").cut(first, last)


def _assemble(
    name: str,
    path: Path,
    info: SequenceInfo,
    footage: ImageFolder | VideoFile | None,
    rules: Rules,
    label_file: Path | None,
) -> Sequence:
    last = info.length
    if last is None:
        if label_file is None or not label_file.is_file():
            raise UtopiaError(f"The length of {path} is unknown. Add its frames, or a {SEQINFO} with seqLength.")
        last = max(
            int(part.frames.max(initial=1))
            for part in read_labels(label_file, replace(rules, is_assumed=False), None).parts
        )
    if last > MAX_FRAME_NUMBER:
        raise UtopiaError(f"{path} has {last:,} frames. The limit is {MAX_FRAME_NUMBER:,}: split it.")
    timing = footage.timing if footage else Timing()
    # A stated rate is more exact than one measured from names, so it stands where the two agree.
    agrees = info.fps and timing.fps and timing.steps is None and abs(timing.fps / info.fps - 1) < 0.01
    fps = info.fps if agrees else timing.fps or info.fps
    return Sequence(
        name=name,
        path=path,
        fps=fps or ASSUMED_FPS,
        first=1,
        last=last,
        length=info.length,
        fps_is_assumed=fps is None,
        rules=rules,
        label_file=label_file,
        stated_size=info.size,
        footage=footage,
        steps=timing.steps,
    )
