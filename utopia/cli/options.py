"""Parsing the option values that several commands share."""

import os
import re
from pathlib import Path
from typing import Annotated

from typer import BadParameter, Option

from utopia.errors import UtopiaError

Columns = Annotated[
    str | None,
    Option(
        "--columns",
        metavar="NAME,...",
        help="The columns of the file of boxes, in place of a header, such as frame,id,x1,y1,x2,y2,percent.",
    ),
]


def output_path(text: str) -> Path:
    """An output's path. One that ends in a slash is made a folder, since `Path` would forget the slash."""
    if str(text).endswith(("/", os.sep)):
        try:
            Path(text).mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise BadParameter(f"cannot make the folder {text}: {error.strerror}.") from None
    return Path(text)


def parse_frames(text: str | None) -> tuple[int | None, int | None]:
    """`FIRST:LAST` as the arguments of `Sequence.cut`. An end that is left out is None."""
    match = re.fullmatch(r"\s*(\d*)\s*:\s*(\d*)\s*", ":" if text is None else text)
    if match is None:
        raise UtopiaError(f"--frames takes FIRST:LAST, such as 1:300, not {text!r}.")
    first, last = (int(end) if end else None for end in match.groups())
    return first, last


def parse_names(text: str | None) -> list[str] | None:
    """`NAME,...` as a list without repeats."""
    if text is None:
        return None
    names = list(dict.fromkeys(name.strip() for name in text.split(",") if name.strip()))
    if not names:
        raise UtopiaError(f"Expected names with commas between them, such as person,car, not {text!r}.")
    return names
