"""MOTChallenge text: `frame,id,left,top,width,height,score,class,...`, for results and detections."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from utopia.errors import UtopiaError
from utopia.formats.atomic import atomic_path
from utopia.formats.limits import MAX_BOXES_PER_FRAME, MAX_CLASSES, MAX_FRAME_NUMBER, MAX_IDENTITY
from utopia.formats.text import Table, joined, read_blocks
from utopia.rows import Rows

__all__ = ["Rows", "read_detections", "read_results", "write_results"]

FRAME, ID, LEFT, TOP, WIDTH, HEIGHT, SCORE, CLASS, VISIBILITY = range(9)
_USUAL_NAMES = {
    FRAME: ("frame", "frame_id", "frame_index"),
    ID: ("id", "track_id", "target_id"),
    LEFT: ("left", "bb_left", "bbox_left", "x1", "xmin"),
    TOP: ("top", "bb_top", "bbox_top", "y1", "ymin"),
    WIDTH: ("width", "bb_width", "bbox_width", "w"),
    HEIGHT: ("height", "bb_height", "bbox_height", "h"),
    SCORE: ("score", "conf", "confidence"),
}
_OTHER_BOX_NAMES = {"x2", "y2", "xmax", "ymax", "right", "bottom", "cx", "cy"}


def read_results(path: str | Path, last_frame: int | None = None) -> Rows:
    """Read a tracker's output, in frame order. Rows after `last_frame`, the video's end, are an error."""
    return results_of(read_box_table(path), last_frame)


def read_detections(path: str | Path, last_frame: int | None = None) -> Rows:
    """Read detections, in frame order. Column 2 is not an identity, so every id is -1."""
    table = read_box_table(path)
    return replace(rows_of(table, last_frame), classes=_classes(table)).by_frame()


def detection_blocks(path: str | Path, last_frame: int | None = None) -> Iterator[Rows]:
    """`read_detections` in parts, which follow the file's order."""
    sample = None
    for block in _box_blocks(path, CLASS + 1):
        # What column 8 holds is judged on the whole file, so each part is read beside the first that can tell.
        beside = joined([sample, block]) if sample else block
        kept = slice(len(beside.values) - len(block.values), None)
        yield replace(rows_of(block, last_frame), classes=_classes(beside)[kept]).by_frame()
        if sample is None or not (sample.values[:, CLASS] > 0).any():
            sample = block


def write_results(path: str | Path, rows: Rows | Iterable[Rows], several_classes: bool = False) -> None:
    """Write rows as they come, with boxes to 0.01 pixel. The file appears only when the last is written."""
    with atomic_path(path) as partial, partial.open("w", encoding="utf-8", newline="\n") as file:
        for part in [rows] if isinstance(rows, Rows) else rows:
            file.writelines(format_results(part, several_classes))


def format_results(rows: Rows, several_classes: bool = False) -> Iterable[str]:
    classes = rows.classes + 1 if several_classes else np.full(len(rows), -1)
    return format_rows(rows, "%.4f,%d,-1,-1", rows.scores, classes)


def format_rows(rows: Rows, tail_format: str, *tail: np.ndarray) -> Iterable[str]:
    """Lines of `frame,id,left,top,width,height` followed by the (N,) columns of `tail`."""
    line = f"%d,%d,%.2f,%.2f,%.2f,%.2f,{tail_format}\n"
    corners, sizes = rows.boxes[:, :2], rows.boxes[:, 2:] - rows.boxes[:, :2]
    return (line % tuple(row.tolist()) for row in np.column_stack([rows.frames, rows.ids, corners, sizes, *tail]))


def read_box_table(path: str | Path, wanted: int = CLASS + 1) -> Table:
    """Read a file of boxes. Columns go by position, so a header that puts them elsewhere is an error."""
    return joined(_box_blocks(path, wanted))


def _box_blocks(path: str | Path, wanted: int) -> Iterator[Table]:
    for table in read_blocks(path, SCORE + 1, wanted):
        for position, name in enumerate(table.header):
            usual = next((column for column, names in _USUAL_NAMES.items() if name in names), position)
            if position <= SCORE and (usual != position or name in _OTHER_BOX_NAMES):
                raise UtopiaError(
                    f"{path}: the header calls column {position + 1} {name!r}. "
                    "The columns must be frame, id, left, top, width, height, score, in that order."
                )
        yield table


def results_of(table: Table, last_frame: int | None) -> Rows:
    rows = replace(rows_of(table, last_frame), ids=identities(table), classes=_classes(table))
    refuse_repeated_ids(table, rows, np.ones(len(rows), bool))
    return rows.by_frame()


def rows_of(table: Table, last_frame: int | None, first_frame: int = 1) -> Rows:
    """The frames, boxes and scores of a table, in its order, with no identities and one class."""
    frames = table.whole_numbers(FRAME, "frame", 0, MAX_FRAME_NUMBER)
    table.refuse(frames < first_frame, FRAME, "frame {} is outside the video: frames count from 1.")
    if last_frame is not None:
        table.refuse(frames > last_frame, FRAME, f"frame {{}} is outside the video, which ends at frame {last_frame}.")
    _, frame_of_row, counts = np.unique(frames, return_inverse=True, return_counts=True)
    crowded = counts[frame_of_row] > MAX_BOXES_PER_FRAME
    table.refuse(crowded, FRAME, f"frame {{}} has more boxes than the limit of {MAX_BOXES_PER_FRAME:,}.")
    corners, sizes = table.values[:, [LEFT, TOP]], table.values[:, [WIDTH, HEIGHT]]
    with np.errstate(invalid="ignore", over="ignore"):
        boxes = np.hstack([corners, corners + sizes])
    return Rows(frames, np.full_like(frames, -1), boxes, table.values[:, SCORE], np.zeros_like(frames))


def identities(table: Table) -> np.ndarray:
    return table.whole_numbers(ID, "id", -1, MAX_IDENTITY)


def refuse_repeated_ids(table: Table, rows: Rows, checked: np.ndarray) -> None:
    """Stop if two of the rows in the (N,) mask `checked` share a frame and an id. `rows` are in the table's order."""
    order = np.flatnonzero(checked)[np.lexsort((rows.ids[checked], rows.frames[checked]))]
    repeated = np.zeros(len(rows), bool)
    repeated[order[1:]] = (np.diff(rows.frames[order]) == 0) & (np.diff(rows.ids[order]) == 0)
    table.refuse(repeated & (rows.ids < 0), ID, "id {} appears twice in one frame. Are these detections, not tracks?")
    table.refuse(repeated, ID, "id {} appears twice in one frame.")


def has_classes(table: Table) -> bool:
    """Whether column 8 holds classes. It may instead be a filler or, as in MOT15, a world coordinate."""
    values = table.values[:, CLASS]
    values = values[values != -1]
    return bool((values > 0).any() and (values == np.rint(values)).mean() >= 0.5)


def _classes(table: Table) -> np.ndarray:
    if not has_classes(table):
        return np.zeros(len(table.values), np.int64)
    return table.whole_numbers(CLASS, "class", 1, MAX_CLASSES) - 1
