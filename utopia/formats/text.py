"""The one parser for text files of numbers. Every complaint names the file, the line and the cause."""

import csv
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple, TextIO

import numpy as np

from utopia.errors import UtopiaError

BLOCK_ROWS = 16_384
MOST_HEADERS = 20  # lines above the first row that may name the columns
_PADDING = ' \t,;"\x1a'  # all that a spreadsheet's empty row holds
_TRAILING = " \t,;"
_DOTTED, _THOUSANDS = re.compile(r"\b\d+\.[\d.]+"), re.compile(r"[1-9]\d{0,2}(\.\d{3})+")
_NUMBER = re.compile(r"\s*[-+]?[.,]?\d[\d.,eE+-]*\s*")


class Selection(NamedTuple):
    """The columns to read, from 0, with None for one of -1s; how many each row must have; and one that holds words."""

    places: tuple[int | None, ...]
    required: int
    worded: int | None = None


@dataclass(frozen=True)
class Table:
    """The numbers of a text file.

    Attributes:
        values: (N, C) floats.
        line_numbers: (N,) each row's line in the file, from 1.
        words: those of the selection's worded column so far. The n-th stands in `values` as n.
    """

    path: Path
    values: np.ndarray
    line_numbers: np.ndarray
    words: tuple[str, ...] = ()

    def refuse(self, bad: np.ndarray, index: int, cause: str) -> None:
        """Stop at the first row of the (N,) mask `bad`. In `cause`, `{}` stands for its value in column `index`."""
        if bad.any():
            row = int(bad.argmax())
            value = f"{self.values[row, index]:.15g}"
            raise UtopiaError(f"{self.path}, line {self.line_numbers[row]}: {cause.replace('{}', value)}")

    def whole_numbers(self, index: int, name: str, lowest: int, highest: int) -> np.ndarray:
        """(N,) a column as integers from `lowest` to `highest`."""
        values = self.values[:, index]
        self.refuse(values != np.rint(values), index, f"{name} {{}} is not a whole number.")
        outside = (values < lowest) | (values > highest)
        self.refuse(outside, index, f"{name} {{}} is outside the range {lowest:,} to {highest:,}.")
        return values.astype(np.int64)


@contextmanager
def opened(path: Path) -> Iterator[TextIO]:
    try:
        with path.open(encoding="utf-8-sig") as file:
            yield file
    except FileNotFoundError:
        raise UtopiaError(f"{path} does not exist. Check the path.") from None
    except IsADirectoryError:
        raise UtopiaError(f"{path} is a folder, but a text file is needed here.") from None
    except UnicodeDecodeError:
        raise UtopiaError(f"{path} is not UTF-8 text. Save it as plain text or CSV, in UTF-8.") from None


def read_text(path: Path) -> str:
    with opened(path) as file:
        return file.read()


def read_table(path: str | Path, required: int, wanted: int) -> Table:
    """The first `wanted` columns. Each row must have `required`; the rest are -1 where absent."""
    return joined(read_blocks(path, lambda *_: Selection(tuple(range(wanted)), required)))


def joined(tables: Iterable[Table]) -> Table:
    blocks = list(tables)
    values = np.concatenate([block.values for block in blocks])
    return replace(blocks[-1], values=values, line_numbers=np.concatenate([block.line_numbers for block in blocks]))


def read_blocks(
    path: str | Path, select: Callable[[list[list[str]], list[str]], Selection], block_rows: int | None = None
) -> Iterator[Table]:
    """One or more tables of the columns that `select` picks, given the fields of each heading and of the first row.

    Commas, semicolons, tabs or spaces separate them. Empty rows, `#` comments, titles and a header are skipped.
    """
    path = Path(path)
    with opened(path) as file:
        numbered = enumerate((line.rstrip("\n").replace(', "', ',"') for line in file), 1)
        filled = (each for each in numbered if each[1].lstrip(_PADDING))
        above: list[str] = []
        while (first := next(filled, None)) and (_is_comment(first[1]) or _is_heading(first[1])):
            above.append(first[1])
        headers = [_fields(line.lstrip("# "), _separator(line)) for line in above[-MOST_HEADERS:]]
        if first is None:
            selection, headings = select([], []), [line for line in above if not _is_comment(line)]
            if headings and (len(headings) > 1 or len(headers[-1]) < selection.required - 1):
                raise UtopiaError(f"{path} holds no rows of numbers. It starts with {headings[0][:40]!r}.")
            yield Table(path, np.zeros((0, len(selection.places))), np.zeros(0, int))
            return
        separator, points_are_decimal = _separator(first[1]), False
        parser = _Parser(separator, select(headers, _fields(first[1], separator)))
        rest = itertools.chain([first], (each for each in numbered if each[1].lstrip(_PADDING)[:1] not in "#"))
        while block := list(itertools.islice(rest, block_rows or BLOCK_ROWS)):
            numbers, rows = zip(*block, strict=True)
            if separator == ";":  # spreadsheets use semicolons where the comma is the decimal mark
                points_are_decimal = points_are_decimal or _has_decimal_points(path, rows, numbers)
                rows = tuple(row.replace(",", ".") for row in rows)
            try:
                values = parser.parse(rows)
            except ValueError:
                row = parser.first_unreadable(rows)
                raise UtopiaError(f"{path}, line {numbers[row]}: {parser.fault(rows[row])}") from None
            yield Table(path, values, np.array(numbers), tuple(parser.words))


def is_number(text: str) -> bool:
    return bool(_NUMBER.fullmatch(text))


def _is_comment(line: str) -> bool:
    return line.lstrip(_PADDING).startswith("#")


def _is_heading(line: str) -> bool:
    """A row of data with one bad field still has numbers in the others."""
    numeric = [is_number(text) for text in _fields(line, _separator(line))]
    return 2 * sum(numeric) <= len(numeric) and sum(numeric) < 3


def _has_decimal_points(path: Path, rows: Sequence[str], line_numbers: Sequence[int]) -> bool:
    """Where the comma may be the decimal mark, 1.234 may be a whole number, unless others such as 0.5 rule that out."""
    dotted = [(number, text) for number, row in zip(line_numbers, rows, strict=True) for text in _DOTTED.findall(row)]
    if dotted and all(_THOUSANDS.fullmatch(text) for _, text in dotted):
        number, text = dotted[0]
        raise UtopiaError(
            f"{path}, line {number}: the point in {text} may mark decimals or thousands. "
            "Save the file with commas between its columns and no thousands separator."
        )
    return bool(dotted)


def _separator(line: str) -> str | None:
    return next((mark for mark in ";\t," if mark in line), None)


def _fields(line: str, separator: str | None) -> list[str]:
    line = line[: csv.field_size_limit()].rstrip(_TRAILING)
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True)) if separator else line.split()


@dataclass(frozen=True)
class _Parser:
    separator: str | None
    selection: Selection
    words: dict[str, int] = field(default_factory=dict)

    def parse(self, rows: Sequence[str]) -> np.ndarray:
        places, required, worded = self.selection
        present = [column for column, place in enumerate(places) if place is not None]
        used, mark = [place for place in places if place is not None], self.separator or " "
        filler = f"{mark}-1" * (max(used) + 1 - required)
        # The extra row makes a quote left open on the last row show, as on any other.
        rows = [*(row.rstrip(_TRAILING) + filler for row in rows), mark.join(["-1"] * (max(used) + 1))]
        converters: Any = None if worded is None else {worded: self._number_of_word}
        read = np.loadtxt(rows, delimiter=self.separator, quotechar='"', usecols=used, ndmin=2, converters=converters)
        if len(read) != len(rows):
            raise ValueError("An unclosed quote joined several rows.")
        values = np.full((len(rows) - 1, len(places)), -1.0)
        values[:, present] = read[:-1]
        return values

    def first_unreadable(self, rows: Sequence[str]) -> int:
        start, stop = 0, len(rows)
        while stop - start > 1:
            middle = (start + stop) // 2
            try:
                self.parse(rows[start:middle])
                start = middle
            except ValueError:
                stop = middle
        return start

    def fault(self, row: str) -> str:
        (places, required, worded), fields = self.selection, _fields(row, self.separator)
        if len(fields) < required:
            return f"expected at least {required} columns, found {len(fields)} in {row[:60]!r}."
        for place, text in enumerate(fields):
            try:
                float(text if place in places and place != worded else 0)
            except ValueError:
                return f"{text[:40]!r} in column {place + 1} is not a plain number such as 1234.5."
        return f"{row[:60]!r} is not a row of plain numbers."

    def _number_of_word(self, word: str) -> int:
        word = word.strip()
        return -1 if word in ("", "-1") else self.words.setdefault(word, len(self.words) + 1)
