"""A progress bar over a sequence's frames."""

import sys
from collections.abc import Iterable
from typing import TypeVar

from utopia.formats.labelled_video import Sequence

Item = TypeVar("Item")


def with_progress(frames: Iterable[Item], sequence: Sequence, done: int = 0, doing: str = "") -> Iterable[Item]:
    """Show a bar on a terminal's stderr, which starts with so many frames `done`."""
    if not sys.stderr.isatty():
        return frames

    from rich.console import Console
    from rich.markup import escape
    from rich.progress import track

    name, console = escape(f"{doing} {sequence.name}".strip()), Console(stderr=True)
    return track(frames, name, len(sequence.numbers), completed=done, console=console, transient=True)
