"""CSV that pandas and a spreadsheet both open as it is meant, whatever the users' names in it are."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from utopia.formats.atomic import atomic_path

# What either would take for a formula, a number, a date, a truth value or a gap.
_NOT_TEXT = re.compile(
    r"[=+\-@'#\s].*|[\d.$][\d\s.,:/%e+-]*|true|false|n/?a|<na>|nan|null|none|inf(inity)?", re.IGNORECASE | re.DOTALL
)


def as_text(name: str) -> str:
    """The name, behind an apostrophe if it would not be read as text."""
    return f"'{name}" if _NOT_TEXT.fullmatch(name) else name


def from_text(cell: str) -> str:
    """The inverse of `as_text`."""
    return cell[1:] if cell.startswith("'") and _NOT_TEXT.fullmatch(cell[1:]) else cell


def quoted(cell: str) -> str:
    """The cell as it stands in a line. Semicolons and tabs are quoted too, since some spreadsheets split at them."""
    return '"' + cell.replace('"', '""') + '"' if re.search(r'[,;"\t\r\n]', cell) else cell


def header_line(columns: Sequence[str], names: Iterable[str]) -> str:
    """Excel reads UTF-8 only after a byte order mark, which trips some scripts. So it is there if `names` need it."""
    return ("" if all(name.isascii() for name in names) else "\ufeff") + ",".join(columns) + "\n"


def number(value: float, decimals: int = 3) -> str:
    """With no exponent and no trailing zeros. NaN is an empty cell."""
    return "" if value != value else f"{value:.{decimals}f}".rstrip("0").rstrip(".")


def write_csv(path: Path, columns: Sequence[str], rows: Iterable[Sequence[str | float]], names: Iterable[str]) -> None:
    """`names` are all the texts that the rows may hold."""
    cells = {name: quoted(as_text(name)) for name in names}
    with atomic_path(path) as partial, partial.open("w", encoding="utf-8", newline="") as file:
        file.write(header_line(columns, cells))
        for row in rows:
            file.write(",".join(cells[value] if isinstance(value, str) else _figure(value) for value in row) + "\n")


def _figure(value: float) -> str:
    return str(value) if isinstance(value, int) else number(value)
