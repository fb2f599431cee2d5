"""What the user has drawn, kept in the folder. Only frames that are done reach `gt/`, which `adapt` reads."""

import json
import secrets
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypedDict

import numpy as np
from filelock import FileLock, Timeout

from utopia.counting.regions import Regions, read_regions, write_regions
from utopia.errors import UtopiaError
from utopia.formats import label_folder
from utopia.formats.label_folder import BOXES_FILE, CLASSES_FILE, DONE_FILE, VIDEO_FILE, write_text
from utopia.formats.labelled_video import Sequence
from utopia.formats.limits import MAX_BOXES_PER_FRAME, MAX_CLASSES, MAX_IMAGE_SIDE
from utopia.formats.text import read_text
from utopia.geometry import is_proper
from utopia.rows import Rows

DRAFTS_FILE, REGIONS_FILE, KEY_FILE, LOCK_FILE = "drafts.json", "regions.json", ".page-key", ".page-lock"
RECORDING_FILE = "recording.mp4"  # of a live source
DEFAULT_CLASS = "object"
IGNORE = -1  # the class of an area to ignore
Boxes = list[list[float]]  # x1 y1 x2 y2 class, in pixels to two decimals


class Drawing(TypedDict):
    boxes: Boxes
    done: bool


class Store:
    """One video's folder. Each change is on disk when its method returns. Not for two threads at once."""

    def __init__(self, folder: Path, sequence: Sequence) -> None:
        self.folder, self.sequence = folder, sequence
        self.classes: list[str] = []
        self.frames: dict[int, Drawing] = {}
        self._stamps: list[tuple[int, int] | None] = []
        _check_folder(folder, sequence)
        self.refresh()
        self.regions()

    def refresh(self) -> None:
        """Read the files if another program has changed them, so that its changes are not written over."""
        if (stamps := self._file_stamps()) == self._stamps:
            return
        if not (self.folder / DONE_FILE).exists():
            return
        done, classes, rows = label_folder.read_folder(self.folder, self.sequence.length)
        frames = {number: Drawing(boxes=boxes_of(rows.at(number)), done=False) for number in set(rows.frames.tolist())}
        frames |= {number: Drawing(boxes=boxes, done=False) for number, boxes in self._drafts(len(classes)).items()}
        frames |= {number: Drawing(boxes=boxes_of(rows.at(number)), done=True) for number in done}
        self.classes, self.frames, self._stamps = list(classes), frames, stamps

    def with_classes(self, names: list[str]) -> list[str]:
        """The folder's classes, then those of `names` that it lacks."""
        known = {name.lower() for name in self.classes}
        return [*self.classes, *(name for name in names if name.lower() not in known)]

    def begin(self, classes: list[str]) -> None:
        """Lay out the folder, or add the classes that it lacks."""
        _check_folder(self.folder, self.sequence)
        self.refresh()
        classes = _checked_names(self.with_classes(classes))
        label_folder.record_video(self.folder, self.sequence)
        self.set_classes(classes)
        if not (self.folder / DONE_FILE).exists():
            self._write_frames(self.frames, newly_done=True)

    @property
    def done(self) -> list[int]:
        return sorted(number for number, drawing in self.frames.items() if drawing["done"])

    def set_classes(self, names: Any) -> None:
        """Boxes keep their class's place in the list, so a name can change."""
        names = _checked_names(names)
        used = max((box[4] for drawing in self.frames.values() for box in drawing["boxes"]), default=IGNORE)
        if used >= len(names):
            raise UtopiaError(f"The class {self.classes[int(used)]!r} has boxes, so it cannot be removed.")
        write_text(self.folder / CLASSES_FILE, "".join(f"{name}\n" for name in names))
        self.classes, self._stamps = names, self._file_stamps()

    def set_frame(self, number: int, drawing: Any) -> None:
        if not isinstance(drawing, dict) or not isinstance(drawing.get("done"), bool):
            raise UtopiaError("A frame needs its boxes, and whether it is done.")
        drawing = Drawing(boxes=_checked_boxes(drawing.get("boxes"), len(self.classes)), done=drawing["done"])
        self._write_frames(self.frames | {number: drawing}, newly_done=drawing["done"])

    def regions(self) -> dict[str, Any]:
        path = self.folder / REGIONS_FILE
        return read_regions(path).to_dict() if path.exists() else {}

    def set_regions(self, content: Any) -> None:
        write_regions(self.folder / REGIONS_FILE, Regions.from_dict(content))

    def key(self) -> str:
        """The secret in the page's address. It lasts, so that an open tab goes on after a restart."""
        path = self.folder / KEY_FILE
        if not path.exists() or path.stat().st_mode & 0o077 or not path.read_bytes().isalnum():
            path.unlink(missing_ok=True)
            path.touch(0o600)
            path.write_text(secrets.token_hex(12), encoding="ascii")
        return path.read_text(encoding="ascii")

    def _write_frames(self, frames: dict[int, Drawing], newly_done: bool) -> None:
        done = {number: frames[number]["boxes"] for number in sorted(frames) if frames[number]["done"]}
        drafts = {number: frames[number]["boxes"] for number in sorted(frames) if not frames[number]["done"]}
        steps = [
            lambda: label_folder.write_boxes(self.folder, Rows.concatenate(map(_rows_of, done, done.values()))),
            lambda: write_text(self.folder / DONE_FILE, "".join(f"{number}\n" for number in done)),
            lambda: write_text(self.folder / DRAFTS_FILE, json.dumps(drafts)),
        ]
        # In this order, a kill between two files loses no boxes and lists no frame as done without them.
        if not newly_done:
            steps = steps[-1:] if list(done) == self.done else steps[::-1]
        for step in steps:
            step()
        self.frames, self._stamps = frames, self._file_stamps()

    def _drafts(self, classes: int) -> dict[int, Boxes]:
        path = self.folder / DRAFTS_FILE
        if not path.exists():
            return {}
        try:
            drafts = {int(key): _checked_boxes(boxes, classes) for key, boxes in json.loads(read_text(path)).items()}
            if all(1 <= number <= (self.sequence.length or number) for number in drafts):
                return drafts
        except (ValueError, AttributeError, UtopiaError):
            pass
        raise UtopiaError(f"{path} is damaged, or does not fit {CLASSES_FILE}. Move it away: no frame in it is done.")

    def _file_stamps(self) -> list[tuple[int, int] | None]:
        paths = [self.folder / name for name in (BOXES_FILE, CLASSES_FILE, DONE_FILE, DRAFTS_FILE)]
        return [(path.stat().st_mtime_ns, path.stat().st_size) if path.exists() else None for path in paths]


def _check_folder(folder: Path, sequence: Sequence) -> None:
    """Stop unless the folder is new, holds only regions, or holds this page's labels of this video."""
    label_folder.refuse_other_video(folder, sequence)
    if (folder / DONE_FILE).exists():
        return
    if (folder / BOXES_FILE).exists() and (folder / BOXES_FILE).stat().st_size:
        raise UtopiaError(
            f"{folder} holds labels from another program, or has lost {DONE_FILE}. They would be written over, "
            "so give --out a new folder."
        )
    if not (folder / VIDEO_FILE).exists():  # with it, this is a start that was cut short
        refuse_other_files(folder, but=[RECORDING_FILE] if sequence.path.name == RECORDING_FILE else [])


def refuse_other_files(folder: Path, but: Collection[str] = ()) -> None:
    """Regions and hidden files are in nobody's way."""
    if folder.exists() and not folder.is_dir():
        raise UtopiaError(f"{folder} is a file. Give --out a folder.")
    if others := sorted({path.name for path in folder.glob("[!.]*")} - {REGIONS_FILE, *but}):
        raise UtopiaError(f"{folder} already holds other files, such as {others[0]}. Give --out a new folder.")


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Make the folder, and keep other pages out of it."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / LOCK_FILE).acquire(blocking=False)
    except Timeout:
        raise UtopiaError(f"Another `utopia label` has {folder} open. Use its page, or stop it first.") from None
    with lock:
        yield


def boxes_of(rows: Rows) -> Boxes:
    classes = np.where(rows.scores == 0, IGNORE, rows.classes)
    return np.column_stack([rows.boxes.astype(float).round(2), classes]).tolist()


def _rows_of(number: int, boxes: Boxes) -> Rows:
    values = np.array(boxes).reshape(-1, 5)
    classes = values[:, 4]
    return Rows.from_detections(number, np.column_stack([values[:, :4], classes != IGNORE, classes.clip(0)]))


def _checked_boxes(boxes: Any, classes: int) -> Boxes:
    try:
        values = np.array(boxes, float).reshape(len(boxes), 5).round(2)
    except (ValueError, TypeError, OverflowError):
        raise UtopiaError("Each box needs five numbers: x1, y1, x2, y2 and its class.") from None
    if len(values) > MAX_BOXES_PER_FRAME:
        raise UtopiaError(f"A frame holds at most {MAX_BOXES_PER_FRAME:,} boxes.")
    if not is_proper(values[:, :4]).all() or (np.abs(values) > 2 * MAX_IMAGE_SIDE).any():
        raise UtopiaError("A box has no area, or lies far outside the frame.")
    if not np.isin(values[:, 4], range(IGNORE, classes)).all():
        raise UtopiaError("A box is of a class that the folder does not have.")
    return values.tolist()


def _checked_names(names: Any) -> list[str]:
    if not isinstance(names, list) or not 0 < len(names) <= MAX_CLASSES:
        raise UtopiaError(f"There must be from 1 to {MAX_CLASSES:,} classes.")
    seen = set()
    for name in names:
        if not isinstance(name, str) or not name or name != name.strip() or not name.isprintable() or "," in name:
            raise UtopiaError(f"{name!r} cannot name a class. Use one line of text, with no comma.")
        if name.lower() in seen:
            raise UtopiaError(f"There is already a class called {name!r}.")
        seen.add(name.lower())
    return names
