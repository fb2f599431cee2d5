"""The table of tracks: CSV with a header, and one row for each box."""

from __future__ import annotations

import csv
import itertools
import re
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from utopia.errors import UtopiaError
from utopia.formats.limits import MAX_CLASSES, MAX_IDENTITY
from utopia.formats.spreadsheet import as_text, from_text, header_line, number, quoted
from utopia.formats.text import opened
from utopia.geometry import to_centres
from utopia.rows import Rows

if TYPE_CHECKING:
    import pandas

COLUMNS = ("frame", "seconds", "id", "class", "score", "left", "top", "width", "height", "x", "y")
_NEEDED = ("seconds", "id", "class", "width", "height", "x", "y")
_OPENING_LINES = 100  # among which the header must be
_LARGEST = 1e12


class TableFormat:
    """Makes the lines of a table of these classes."""

    def __init__(self, class_names: Sequence[str]) -> None:
        self.header = header_line(COLUMNS, class_names)
        self._cells = [quoted(as_text(name)) for name in class_names]

    def lines(self, rows: Rows, seconds: float) -> Iterator[str]:
        """One frame's rows."""
        time, centred = number(seconds, 6), to_centres(rows.boxes)
        figures = np.column_stack([rows.scores, rows.boxes[:, :2], centred[:, 2:], centred[:, :2]]).tolist()
        columns = zip(rows.frames.tolist(), rows.ids.tolist(), rows.classes.tolist(), figures, strict=True)
        line = "%d,%s,%d,%s,%.4f" + ",%.2f" * 6 + "\n"
        return (line % (frame, time, identity, self._cells[index], *rest) for frame, identity, index, rest in columns)


class TrackTable(NamedTuple):
    """A table's N rows, by identity and then by time.

    Attributes:
        ids, seconds: (N,).
        centres, sizes: (N, 2) `x y` and `width height`, in pixels.
        classes: (N,) indices into `class_names`, which are in alphabetical order.
    """

    ids: np.ndarray
    seconds: np.ndarray
    centres: np.ndarray
    sizes: np.ndarray
    classes: np.ndarray
    class_names: list[str]


def read_track_table(path: Path) -> TrackTable:
    """Columns go by name and rows come in any order, so the table may have been through a spreadsheet."""
    cells, decimal = _read_cells(path)
    columns = {name: _numbers(path, cells[name], decimal) for name in _NEEDED if name != "class"}
    ids, seconds = columns["id"], columns["seconds"]
    _refuse(path, cells["id"], (ids != np.rint(ids)) | (ids < 0), "is not an identity, which is a whole number from 0")
    _refuse(path, cells["seconds"], seconds < 0, "is before the first frame")
    for side in ("width", "height"):
        _refuse(path, cells[side], columns[side] < 0, "is negative")
    _refuse(path, cells["class"], cells["class"].isna().to_numpy(), "")
    spellings = [from_text(cell.strip()) for cell in cells["class"].cat.categories]
    if len(names := sorted(set(spellings))) > MAX_CLASSES:
        raise UtopiaError(f"{path} has more classes than the limit of {MAX_CLASSES:,}.")
    place_of = {name: place for place, name in enumerate(names)}
    classes = np.array([place_of[name] for name in spellings], np.int32)[cells["class"].cat.codes.to_numpy()]

    # Two frames can share a time, and their numbers then give the order.
    frames = _numbers(path, cells["frame"], decimal) if "frame" in cells else seconds
    in_order = (np.diff(seconds) >= 0).all() and (np.diff(frames) >= 0).all()
    order = ids.argsort(kind="stable") if in_order else np.lexsort((frames, seconds, ids))
    ids, seconds = ids[order].astype(np.int64), seconds[order]
    repeated = np.zeros(len(ids), bool)
    repeated[order[1:]] = (np.diff(ids) == 0) & (np.diff(seconds) == 0) & (np.diff(frames[order]) == 0)
    _refuse(path, cells["id"], repeated, "comes twice at one time. Count each video's table by itself")
    centres, sizes = (np.column_stack([columns[name][order] for name in pair]) for pair in ("xy", ("width", "height")))
    return TrackTable(ids, seconds, centres, sizes, classes[order], names)


def _read_cells(path: Path) -> tuple[pandas.DataFrame, str]:
    """The rows that hold anything, indexed by their lines in the file, and the decimal mark."""
    import pandas

    with opened(path) as file, warnings.catch_warnings():
        warnings.simplefilter("ignore", pandas.errors.DtypeWarning)  # `_numbers` finds the cell
        warnings.simplefilter("error", pandas.errors.ParserWarning)
        if not file.seekable():
            raise UtopiaError(f"{path} is a pipe. Save the table to a file, and count from that.")
        opening = [file.readline(100_000) for _ in range(_OPENING_LINES)]
        header_lines, separator, names = _find_header(path, opening)
        commas = separator != "," and any(re.search(r"\d,\d", line) for line in opening[header_lines:])
        decimal = "," if commas else "."
        file.seek(0)
        try:
            cells = pandas.read_csv(
                file, sep=separator, decimal=decimal, skiprows=header_lines, header=None, names=range(len(names)),
                index_col=False, dtype={names.index("class"): "category"}, keep_default_na=False, na_values=[""],
                skip_blank_lines=False, skipinitialspace=True,
            )  # fmt: skip
        except (pandas.errors.ParserError, pandas.errors.ParserWarning) as error:
            place = f", line {found[1]}" if (found := re.search(r"in line (\d+)", str(error))) else ""
            raise UtopiaError(f"{path}{place}: a row has more cells than the header, or an open quote.") from None
    cells = cells.set_axis(names, axis=1).set_axis(cells.index + header_lines + 1)
    empty = cells[list(_NEEDED)].isna().all(axis=1) & cells.iloc[:, 0].isna()
    return cells[~empty] if empty.any() else cells, decimal


def _find_header(path: Path, opening: list[str]) -> tuple[int, str, list[str]]:
    """The header's line number, its separator and its names."""
    closest: list[str] = []
    for (line_number, line), separator in itertools.product(enumerate(opening, 1), ",;\t"):
        names = [name.strip().lower() for name in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]
        if twice := [name for name in COLUMNS if names.count(name) > 1]:
            raise UtopiaError(f"{path}, line {line_number}: two columns are called {twice[0]}.")
        if len(present := [name for name in _NEEDED if name in names]) == len(_NEEDED):
            return line_number, separator, names
        closest = max(closest, present, key=len)
    missing = ", ".join(name for name in _NEEDED if name not in closest)
    cause = f"lacks the columns {missing}" if closest else "has no header"
    raise UtopiaError(f"{path} {cause}. Give the table that `utopia track --table FILE.csv` writes.")


def _numbers(path: Path, column: pandas.Series, decimal: str) -> np.ndarray:
    import pandas

    readable = column
    if column.dtype.kind not in "iuf":
        # With a decimal comma, a point may mark thousands. Swapped for a comma, it is not a number.
        swapped = str.maketrans(",.", ".,") if decimal == "," else {}
        readable = pandas.to_numeric(column.astype(str).str.translate(swapped), errors="coerce")
    values = readable.to_numpy(np.float64)
    largest = MAX_IDENTITY if column.name == "id" else _LARGEST
    _refuse(path, column, ~(np.abs(values) <= largest), f"is not a plain number such as 1234{decimal}5")
    return values


def _refuse(path: Path, column: pandas.Series, bad: np.ndarray, cause: str) -> None:
    """Stop at the first cell of the (N,) mask `bad`."""
    if bad.any():
        line = column.index[bad.argmax()]
        fault = "is empty" if column.isna()[line] else f"{str(column[line])[:40]!r} {cause}"
        raise UtopiaError(f"{path}, line {line}: {column.name} {fault}.")
