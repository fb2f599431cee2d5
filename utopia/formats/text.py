"""The one parser for text files of numbers. Every complaint names the file, the line and the cause."""

import csv
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TextIO

import numpy as np

from utopia.errors import UtopiaError

BLOCK_ROWS = 16_384
_PADDING = ' \t,;"\x1a'  # all that a spreadsheet's empty row holds
_TRAILING = " \t,;"
_DOTTED, _THOUSANDS = re.compile(r"\b\d+\.[\d.]+"), re.compile(r"[1-9]\d{0,2}(\.\d{3})+")
_NUMBER = re.compile(r"\s*[-+]?[.,]?\d[\d.,eE+-]*\s*")


@dataclass(frozen=True)
class Table:
    """The numbers of a text file.

    Attributes:
        values: (N, C) floats.
        line_numbers: (N,) each row's line in the file, from 1.
        header: the column names in lower case; empty if the file has none.
    """

    path: Path
    values: np.ndarray
    line_numbers: np.ndarray
    header: list[str]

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
def _opened(path: Path) -> Iterator[TextIO]:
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
    with _opened(path) as file:
        return file.read()


def read_table(path: str | Path, required: int, wanted: int) -> Table:
    """All of `read_blocks` as one table."""
    return joined(read_blocks(path, required, wanted))


def joined(tables: Iterable[Table]) -> Table:
    blocks = list(tables)
    values = np.concatenate([block.values for block in blocks])
    return replace(blocks[0], values=values, line_numbers=np.concatenate([block.line_numbers for block in blocks]))


def read_blocks(path: str | Path, required: int, wanted: int) -> Iterator[Table]:
    """One or more tables of the first `wanted` columns. Each row must have `required`; the rest are -1 where absent.

    Commas, semicolons, tabs or spaces separate them. Empty rows, `#` comments, titles and a header are skipped.
    """
    path = Path(path)
    with _opened(path) as file:
        numbered = enumerate((line.rstrip("\n").replace(', "', ',"') for line in file), 1)
        lines = (each for each in numbered if each[1].lstrip(_PADDING)[:1] not in ("", "#"))
        headings = []
        while (first := next(lines, None)) and _is_heading(first[1]):
            headings.append(first[1])
        last = _fields(headings[-1], _separator(headings[-1])) if headings else []
        header = [name.strip(" <>").lower() for name in last]
        if first is None:
            if headings and (len(headings) > 1 or len(header) < required):
                raise UtopiaError(f"{path} holds no rows of numbers. It starts with {headings[0][:40]!r}.")
            yield Table(path, np.zeros((0, wanted)), np.zeros(0, int), [])
            return
        separator, rest, points_are_decimal = _separator(first[1]), itertools.chain([first], lines), False
        filler = f"{separator or ' '}-1" * (wanted - required)
        while block := list(itertools.islice(rest, BLOCK_ROWS)):
            numbers, rows = zip(*block, strict=True)
            if separator == ";":  # spreadsheets use semicolons where the comma is the decimal mark
                points_are_decimal = points_are_decimal or _has_decimal_points(path, rows, numbers)
                rows = tuple(row.replace(",", ".") for row in rows)
            try:
                values = _parse(rows, separator, filler, wanted)
            except ValueError:
                row = _first_unreadable(rows, separator, filler, wanted)
                raise UtopiaError(f"{path}, line {numbers[row]}: {_fault(rows[row], separator, required)}") from None
            yield Table(path, values, np.array(numbers), header)


def _is_heading(line: str) -> bool:
    """A row of data with one bad field still has numbers in the others."""
    is_number = [bool(_NUMBER.fullmatch(field)) for field in _fields(line, _separator(line))]
    return 2 * sum(is_number) <= len(is_number) and sum(is_number) < 3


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


def _parse(rows: Sequence[str], separator: str | None, filler: str, width: int) -> np.ndarray:
    # The extra row makes a quote left open on the last row show, as on any other.
    rows = [*(row.rstrip(_TRAILING) + filler for row in rows), (separator or " ").join("0" * width)]
    values = np.loadtxt(rows, delimiter=separator, quotechar='"', usecols=range(width), ndmin=2)
    if len(values) != len(rows):
        raise ValueError("An unclosed quote joined several rows.")
    return values[:-1]


def _first_unreadable(rows: Sequence[str], separator: str | None, filler: str, width: int) -> int:
    start, stop = 0, len(rows)
    while stop - start > 1:
        middle = (start + stop) // 2
        try:
            _parse(rows[start:middle], separator, filler, width)
            start = middle
        except ValueError:
            stop = middle
    return start


def _fault(row: str, separator: str | None, required: int) -> str:
    fields = _fields(row, separator)
    if len(fields) < required:
        return f"expected at least {required} columns, found {len(fields)} in {row[:60]!r}."
    for column, field in enumerate(fields, 1):
        try:
            float(field)
        except ValueError:
            return f"{field[:40]!r} in column {column} is not a plain number such as 1234.5."
    return f"{row[:60]!r} is not a row of plain numbers."
