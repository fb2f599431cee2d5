"""The folder that `utopia label` writes: CVAT's MOT 1.1 layout, with a list of the frames that are done.

Frames are positions in the video, from 1, whatever its images are called.
"""

import hashlib
import json
import logging
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from utopia.errors import UtopiaError
from utopia.formats import tables
from utopia.formats.atomic import atomic_path
from utopia.formats.images import ImageFolder
from utopia.formats.labelled_video import Sequence
from utopia.formats.labels import read_class_names
from utopia.formats.limits import MAX_FRAME_NUMBER
from utopia.formats.rules import CVAT
from utopia.formats.text import read_table, read_text
from utopia.geometry import is_proper
from utopia.rows import Rows

logger = logging.getLogger(__name__)

BOXES_FILE, CLASSES_FILE, DONE_FILE, VIDEO_FILE = "gt/gt.txt", "gt/labels.txt", "gt/frames.txt", "video.json"
_PIECES, _PIECE_BYTES = 16, 65_536  # of a video, for its fingerprint


@dataclass(frozen=True)
class DoneFrames:
    """Frames in which every object has a box.

    Attributes:
        numbers: rising. A frame with no rows is known to be empty.
        objects: in frame order, with classes that index `classes`. Each has an identity of its own.
        ignored: areas that are neither objects nor background.
    """

    numbers: list[int]
    classes: tuple[str, ...]
    objects: Rows
    ignored: Rows


def read_done(folder: Path, sequence: Sequence) -> DoneFrames | None:
    """The frames of `sequence` that were marked done, or None if `utopia label` did not write the folder."""
    if not (folder / DONE_FILE).is_file():
        return None
    refuse_other_video(folder, sequence)
    numbers, classes, rows = read_folder(folder, sequence.length)
    if len(unlisted := np.setdiff1d(rows.frames, numbers)):
        logger.warning(f"{folder / DONE_FILE} does not list frame {unlisted[0]}, so its boxes are not used.")
    numbers = [number for number in numbers if number in sequence.numbers]
    rows = replace(rows, ids=np.arange(1, len(rows) + 1))[np.isin(rows.frames, numbers)]
    return DoneFrames(numbers, classes, rows[rows.scores != 0], rows[rows.scores == 0])


def read_folder(folder: Path, length: int | None) -> tuple[list[int], tuple[str, ...], Rows]:
    """The numbers of the frames that are done, the class names, and all boxes. An area to ignore has the score 0."""
    listed = read_table(folder / DONE_FILE, 1, 1)
    numbers = listed.whole_numbers(0, "frame", 1, length or MAX_FRAME_NUMBER)
    classes = read_class_names(folder / BOXES_FILE, CVAT)
    table = tables.read_box_table(folder / BOXES_FILE)
    rows = tables.rows_of(table, length)
    table.refuse(~is_proper(rows.boxes), tables.FRAME, "a box in frame {} has no area.")
    rows = replace(rows, classes=table.whole_numbers(tables.CLASS, "class", 1, len(classes)) - 1)
    return np.unique(numbers).tolist(), classes, rows.by_frame()


def write_boxes(folder: Path, rows: Rows) -> None:
    """The inverse of `read_folder`'s boxes."""
    write_text(folder / BOXES_FILE, "".join(tables.format_rows(rows, "%d,%d,1", rows.scores, rows.classes + 1)))


def write_text(path: Path, text: str) -> None:
    with atomic_path(path) as partial:
        partial.write_text(text, encoding="utf-8", newline="\n")


def record_video(folder: Path, sequence: Sequence) -> None:
    write_text(folder / VIDEO_FILE, json.dumps({"name": sequence.path.name, "fingerprint": _fingerprint(sequence)}))


def refuse_other_video(folder: Path, sequence: Sequence) -> None:
    """Stop if the folder's labels were drawn on other footage. A video that was moved or renamed is the same."""
    path = folder / VIDEO_FILE
    if not path.is_file():
        return
    try:
        record = json.loads(read_text(path))
        name, fingerprint = record["name"], record["fingerprint"]
    except (ValueError, KeyError, TypeError):
        raise UtopiaError(f"{path} is damaged. Delete it if the labels were drawn on {sequence.path}.") from None
    if fingerprint != _fingerprint(sequence):
        raise UtopiaError(
            f"The labels in {folder} were drawn on another video, {name}, not on {sequence.path}. Give each video a "
            f"folder of its own. If this is a copy with the same frames at the same size, delete {path}."
        )


def _fingerprint(sequence: Sequence) -> str:
    """A hash of pieces of the files. Pixels would not do, since they differ a little from decoder to decoder."""
    footage, digest = sequence.footage, hashlib.sha256()
    if isinstance(footage, ImageFolder):
        digest.update(str(sequence.length).encode())
        numbers = np.linspace(1, sequence.length or 1, _PIECES).astype(int)
        files = [footage.path_of(number) for number in numbers.tolist()]
    else:
        files = [sequence.path] * _PIECES
    for piece, path in enumerate(files):
        size = path.stat().st_size
        with path.open("rb") as file:
            file.seek(max(size - _PIECE_BYTES, 0) * piece // (_PIECES - 1))
            digest.update(str(size).encode() + file.read(_PIECE_BYTES))
    return digest.hexdigest()
