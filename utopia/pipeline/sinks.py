"""Sinks take tracked frames as they come, and each writes one output."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np

from utopia.counting import summary
from utopia.formats.atomic import atomic_path, growing_path
from utopia.formats.classes import numbered_classes
from utopia.formats.spreadsheet import write_csv
from utopia.formats.tables import format_results, write_class_names
from utopia.formats.track_table import TableFormat
from utopia.pipeline.loop import TrackedFrame
from utopia.rows import Rows


class Writer(Protocol):
    def write(self, frame: TrackedFrame, /) -> object:
        """Take the next frame. Every frame comes, empty ones too. It must be left as it is."""


class Overlay(Writer, Protocol):
    """Something to draw on a video besides the tracks. It is given each frame before it is asked to draw on it."""

    def draw(self, image: np.ndarray, /) -> np.ndarray:
        """The (H, W, 3) BGR image, which it may draw on in place."""


# Its output is complete once the block ends without an error.
Sink = AbstractContextManager[Writer]


class Calling(NamedTuple):
    """A function as a `Writer`."""

    write: Callable[[TrackedFrame], object]


class Tally:
    """A `Writer` that counts the frames, and the identities among their tracks."""

    def __init__(self) -> None:
        self.frames = self.identities = 0

    def write(self, frame: TrackedFrame) -> None:
        self.frames += 1
        self.identities = max([self.identities, *frame.tracks.ids.tolist()])


def pour(frames: Iterable[TrackedFrame], sinks: Iterable[Sink]) -> None:
    """Open the sinks, give each every frame, and close them. The first is closed last, so it shows that all is done."""
    with ExitStack() as stack:
        writers = [stack.enter_context(sink) for sink in sinks]
        for frame in frames:
            for writer in writers:
                writer.write(frame)


def results_sink(path: Path, class_names: Sequence[str], growing: bool = False) -> Sink:
    """The tracks, as MOTChallenge text. A `growing` file is written in place, and holds each frame at once."""
    return _boxes_sink(path, class_names, lambda frame: frame.tracks, growing)


def detections_sink(path: Path, class_names: Sequence[str], growing: bool = False) -> Sink:
    """The detections, as MOTChallenge text."""
    return _boxes_sink(path, class_names, lambda frame: Rows.from_detections(frame.number, frame.detections), growing)


def table_sink(path: Path, class_names: Sequence[str], growing: bool = False) -> Sink:
    """The tracks, as a table with seconds and the names of classes."""
    table = TableFormat(class_names)
    return _text_sink(path, table.header, lambda frame: table.lines(frame.tracks, frame.time), growing)


@contextmanager
def summary_sink(path: Path, class_names: Sequence[str]) -> Iterator[Writer]:
    """A table with one row for each identity."""
    journeys = summary.Summary()
    yield Calling(lambda frame: journeys.add(frame.tracks, frame.time))
    write_csv(path, summary.COLUMNS, journeys.rows(class_names), class_names)


@contextmanager
def _boxes_sink(
    path: Path, class_names: Sequence[str], rows_of: Callable[[TrackedFrame], Rows], growing: bool
) -> Iterator[Writer]:
    names = None if list(class_names) == numbered_classes(len(class_names)) else class_names
    with _text_sink(path, "", lambda frame: format_results(rows_of(frame), len(class_names) > 1), growing) as writer:
        if growing:
            write_class_names(path, names)
        yield writer
        if not growing:
            write_class_names(path, names)


@contextmanager
def _text_sink(
    path: Path, header: str, lines_of: Callable[[TrackedFrame], Iterable[str]], growing: bool
) -> Iterator[Writer]:
    with (
        growing_path(path) if growing else atomic_path(path) as place,
        # Line buffering hands each frame's lines to the system in one piece.
        place.open("a", 1 if growing else -1, encoding="utf-8", newline="\n") as file,
    ):
        file.write(header)
        yield Calling(lambda frame: file.write("".join(lines_of(frame))))


@contextmanager
def cvat_sink(path: Path, class_names: Sequence[str]) -> Iterator[Writer]:
    """An upload for CVAT. It holds all tracks in memory."""
    from utopia.formats.export import write_cvat

    tracks: list[Rows] = []
    yield Calling(lambda frame: tracks.append(frame.tracks))
    write_cvat(path, Rows.concatenate(tracks), class_names)


@contextmanager
def video_sink(
    path: Path, fps: float, class_names: Sequence[str], overlay: Overlay | None = None, growing: bool = False
) -> Iterator[Writer]:
    """The tracks drawn on frames that bring their images."""
    from utopia.formats.video import VideoWriter

    def write(frame: TrackedFrame) -> None:
        if overlay:
            overlay.write(frame)
        video.write(picture_of(frame, class_names, overlay), frame.time)

    with VideoWriter(path, fps, growing=growing) as video:
        yield Calling(write)


def picture_of(frame: TrackedFrame, class_names: Sequence[str], overlay: Overlay | None) -> np.ndarray:
    """A copy of the frame's image, with its tracks and the overlay."""
    from utopia.formats.drawing import draw_tracks

    assert frame.image is not None
    image = draw_tracks(frame.image, frame.tracks, class_names)
    return overlay.draw(image) if overlay else image
