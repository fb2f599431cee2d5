"""Finding the videos, detections and camera files that `utopia track` and `utopia adapt` are given."""

import logging
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from utopia.detection.open_model import digest_of
from utopia.errors import UtopiaError
from utopia.formats.labelled_video import refuse_repeated_names
from utopia.formats.sequences import Sequence, file_for, find_sequences
from utopia.formats.spool import SpooledDetections
from utopia.formats.tables import detection_blocks, read_class_names, read_detections
from utopia.rows import Rows

logger = logging.getLogger(__name__)

SPOOL_BYTES = 2**20  # fewer detections than this never touch the disk


@dataclass(frozen=True)
class Source:
    """A sequence, with its file of detections and its file of camera motion if it has them.

    Attributes:
        columns: The names of the detections' columns, in place of a header.
    """

    sequence: Sequence
    detection_file: Path | None
    camera_file: Path | None
    columns: str | None = None

    def files(self) -> list[Path | None]:
        """What it is read from, which no output may replace."""
        return [self.sequence.path, self.sequence.label_file, self.detection_file, self.camera_file]

    def fingerprint(self) -> str:
        """Differs between any two sources that begin differently. It does not tell how far they agree."""
        sequence, files = self.sequence, [self.detection_file, self.camera_file]
        digests = [path and path.is_file() and digest_of([path]) for path in files]
        return ascii(
            (
                sequence.has_frames and sequence.fingerprint(sequence.first),
                sequence.first,
                sequence.fps,
                digests,
                self.columns,
            )
        )

    def class_names(self, given: list[str] | None) -> list[str] | None:
        """The names of its detections' classes: those given, or else any that the file states."""
        assert self.detection_file is not None
        return given or list(read_class_names(self.detection_file, self.sequence.size, self.columns) or ()) or None

    def detections(self, class_names: list[str] | None = None) -> Rows:
        """The rows of its file of detections, whose classes `class_names` must cover."""
        assert self.detection_file is not None
        class_names, sequence = self.class_names(class_names), self.sequence
        rows = read_detections(self.detection_file, sequence.length, sequence.size, self.columns, class_names)
        self._check_names(class_names, rows.classes.max(initial=0) + 1)
        return rows

    @contextmanager
    def spooled_detections(self, class_names: list[str] | None = None) -> Iterator[SpooledDetections]:
        """As `detections`, for what `class_names` returned, without holding them in memory."""
        assert self.detection_file is not None
        sequence = self.sequence
        with tempfile.SpooledTemporaryFile(SPOOL_BYTES) as spool:
            blocks = detection_blocks(self.detection_file, sequence.length, sequence.size, self.columns, class_names)
            detections = SpooledDetections(spool, blocks, self.detection_file)
            self._check_names(class_names, detections.class_count)
            yield detections

    def _check_names(self, class_names: list[str] | None, count: int) -> None:
        if class_names and count > len(class_names):
            raise UtopiaError(
                f"{self.detection_file} reaches class {count}, but --classes names {len(class_names)}. "
                "With --detections, name every class of column 8, in order."
            )


def open_sources(
    paths: Iterable[Path],
    detections: Path | None,
    camera: Path | None,
    frames: tuple[int | None, int | None] = (None, None),
    fps: float | None = None,
    half: str | None = None,
    columns: str | None = None,
) -> list[Source]:
    """Open each path's sequences. `detections` and `camera` are a file, or a folder of `<sequence>.txt`."""
    sequences = [sequence.cut(*frames) for path in paths for sequence in find_sequences(path, fps=fps)]
    sequences = [sequence.half(half) if half else sequence for sequence in sequences]
    refuse_repeated_names(sequences)
    for sequence in sequences:
        if sequence.fps_is_assumed:
            logger.warning(
                f"{sequence.name} states no frame rate, so {sequence.fps:g} a second is assumed. Set it with --fps."
            )
    if columns and detections is None:
        raise UtopiaError("--columns describes a file of detections. Give that with --detections, or leave it out.")
    return [replace(source, columns=columns) for source in sources_of(sequences, detections, camera)]


def sources_of(sequences: list[Sequence], detections: Path | None, camera: Path | None) -> list[Source]:
    """Find each sequence's files."""

    def file_of(sequence: Sequence, place: Path | None) -> Path | None:
        if place is None or place.is_dir():
            return place and file_for(sequence, place)
        if not place.exists():
            raise UtopiaError(f"{place} does not exist. Check the path.")
        if len(sequences) > 1:
            raise UtopiaError(f"{place} is one file, for {len(sequences)} sequences. Give a folder of <sequence>.txt.")
        return place

    return [Source(sequence, file_of(sequence, detections), file_of(sequence, camera)) for sequence in sequences]
