"""MOTChallenge text: `frame,id,left,top,width,height,score,class,...`, for results and detections."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from utopia.formats.atomic import atomic_path, is_stream
from utopia.formats.classes import find_class
from utopia.formats.columns import CLASS, FRAME, HEIGHT, ID, LEFT, SCORE, TENTH, TOP, VISIBILITY, WIDTH, Columns
from utopia.formats.limits import MAX_BOXES_PER_FRAME, MAX_CLASSES, MAX_FRAME_NUMBER, MAX_IDENTITY
from utopia.formats.text import Selection, Table, is_number, joined, read_blocks, read_text
from utopia.rows import Rows

__all__ = ["Rows", "read_detections", "read_results", "write_results"]

Size = tuple[int, int] | None


def read_results(
    path: str | Path,
    last_frame: int | None = None,
    size: Size = None,
    columns: str | None = None,
    class_names: Sequence[str] | None = None,
) -> Rows:
    """Read a tracker's output, in frame order.

    Args:
        last_frame: the video's end. Rows after it are an error.
        size: the frames' (width, height), for boxes that are fractions of it.
        columns: names with commas between them, in place of a header.
        class_names: the order in which to number classes that the file gives as words. By default, as they come.
    """
    return results_of(read_box_table(path, size, columns, class_names), last_frame)


def read_detections(
    path: str | Path,
    last_frame: int | None = None,
    size: Size = None,
    columns: str | None = None,
    class_names: Sequence[str] | None = None,
) -> Rows:
    """As `read_results`, with every id -1. Scores must be from 0 to 1."""
    table = joined(_box_blocks(path, size, columns, class_names, are_detections=True))
    return replace(rows_of(table, last_frame), classes=_classes(table)).by_frame()


def detection_blocks(
    path: str | Path,
    last_frame: int | None = None,
    size: Size = None,
    columns: str | None = None,
    class_names: Sequence[str] | None = None,
) -> Iterator[Rows]:
    """`read_detections` in parts, which follow the file's order."""
    sample = None
    for block in _box_blocks(path, size, columns, class_names, are_detections=True):
        # What column 8 holds is judged on the whole file, so each part is read beside the first that can tell.
        beside = joined([sample, block]) if sample else block
        kept = slice(len(beside.values) - len(block.values), None)
        yield replace(rows_of(block, last_frame), classes=_classes(beside)[kept]).by_frame()
        if sample is None or not (sample.values[:, CLASS] > 0).any():
            sample = block


def write_class_names(path: Path, names: Sequence[str] | None) -> None:
    """Record the names of a result file's classes beside it, where other programs' readers will not trip on them."""
    if is_stream(path):
        return
    if not names:
        names_file(path).unlink(missing_ok=True)
        return
    with atomic_path(names_file(path)) as partial:
        partial.write_text("".join(f"{name}\n" for name in names), encoding="utf-8", newline="\n")


def read_class_names(path: Path, size: Size = None, columns: str | None = None) -> tuple[str, ...] | None:
    """The names of the classes in a file of results or detections, if it has words for them or we wrote it."""
    words: tuple[str, ...] = ()
    # A pipe can be read only once. Most files have no words, which their first rows show.
    if path.is_file() and next(_box_blocks(path, size, columns, block_rows=1000)).words:
        for block in _box_blocks(path, size, columns):
            words = block.words
    return words or recorded_class_names(path)


def recorded_class_names(path: Path) -> tuple[str, ...] | None:
    """What `write_class_names` wrote."""
    if not names_file(path).is_file():
        return None
    return tuple(filter(None, map(str.strip, read_text(names_file(path)).split("\n")))) or None


def names_file(path: Path) -> Path:
    return path.with_name(f"{path.name}.classes")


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


def read_box_table(
    path: str | Path, size: Size = None, columns: str | None = None, class_names: Sequence[str] | None = None
) -> Table:
    """A file of boxes, in MOTChallenge's columns and in pixels. The arguments are as for `read_results`."""
    return joined(_box_blocks(path, size, columns, class_names))


def _box_blocks(
    path: str | Path,
    size: Size,
    given: str | None,
    class_names: Sequence[str] | None = None,
    are_detections: bool = False,
    block_rows: int | None = None,
) -> Iterator[Table]:
    columns, scale = Columns(()), None

    def select(headers: list[list[str]], first_row: list[str]) -> Selection:
        nonlocal columns
        columns = Columns.of(Path(path), headers, first_row, given)
        at = columns.places[CLASS]
        is_worded = at is not None and any(text and not is_number(text) for text in first_row[at : at + 1])
        return Selection(columns.places, columns.required, at if is_worded else None)

    for table in read_blocks(path, select, block_rows):
        values = table.values
        columns.convert(values)
        scale = columns.pixels_per_unit(table, size) if scale is None else scale
        values[:, LEFT:SCORE] *= scale
        if are_detections:
            if (values[:, SCORE] == -1).all():  # the filler of a detector that gives no scores
                values[:, SCORE] = 1
            columns.refuse_other_scale(table)
        if table.words and class_names:
            _number_by(class_names, table)
        yield table


def _number_by(class_names: Sequence[str], table: Table) -> None:
    """Count the table's classes through `class_names`, and not through its own words."""
    own = table.values[:, CLASS].copy()
    for number, word in enumerate(table.words, 1):
        if (index := find_class(word, class_names)) is None:
            table.refuse(own == number, CLASS, f"the class {word[:40]!r} is not one of {', '.join(class_names)}.")
        else:
            table.values[own == number, CLASS] = index + 1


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
    values = table.values[table.values[:, CLASS] != -1]
    classes, ninth = values[:, CLASS], values[:, VISIBILITY]
    # Column 9 is otherwise a filler, a visibility, or VisDrone's grade of truncation.
    is_place = (values[:, TENTH] != -1).any() and ((ninth < -1) | (ninth > 2)).any()
    return bool((classes > 0).any() and (classes == np.rint(classes)).mean() >= 0.5 and not is_place)


def _classes(table: Table) -> np.ndarray:
    if not has_classes(table):
        return np.zeros(len(table.values), np.int64)
    return table.whole_numbers(CLASS, "class", 1, MAX_CLASSES) - 1
