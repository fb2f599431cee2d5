"""Writing rows in other programs' layouts: a sequence folder, an upload for CVAT, or a zip."""

import zipfile
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from utopia.errors import UtopiaError
from utopia.formats.atomic import atomic_path
from utopia.formats.images import write_jpeg
from utopia.formats.labels import POSITION_MARKS
from utopia.formats.seqinfo import SEQINFO, SequenceInfo, format_seqinfo
from utopia.formats.tables import format_rows
from utopia.rows import Rows

ZIP_SIGNATURE = b"Written by UTOPIA"  # a zip's comment, by which we know the ones that we may replace


def write_sequence(
    folder: str | Path,
    frames: Iterable[np.ndarray],
    rows: Rows,
    fps: float,
    class_names: Sequence[str],
    ignored: Rows | None = None,
) -> None:
    """Write a new sequence folder: `img1/`, `gt/gt.txt`, `gt/labels.txt` and `seqinfo.ini`.

    Args:
        frames: (H, W, 3) BGR uint8 images, which are numbered from 1.
        rows: the labels, with classes that index `class_names`.
        ignored: boxes that are neither objects nor background. They get the flag 0.
    """
    with atomic_path(folder) as partial:
        image_folder = partial / SequenceInfo.image_folder
        image_folder.mkdir(parents=True)
        length, size = 0, (0, 0)
        for length, image in enumerate(frames, 1):
            write_jpeg(image_folder / f"{length:06d}.jpg", image)
            size = image.shape[1], image.shape[0]
        if not length:
            raise UtopiaError(f"There are no frames to write to {folder}.")
        info = format_seqinfo(Path(folder).name, length, fps, size)
        _write_files(partial, _label_files(rows, class_names, ignored) | {SEQINFO: info})


def write_cvat(path: str | Path, rows: Rows, class_names: Sequence[str]) -> None:
    """Write tracks in CVAT's MOT 1.1 layout: as the zip that CVAT uploads if `path` ends in .zip, else as a folder."""
    files = _label_files(rows, class_names)
    if Path(path).suffix.lower() == ".zip":
        write_zip(path, files.items())
    else:
        with atomic_path(path) as partial:
            _write_files(partial, files | {f"gt/{POSITION_MARKS[0]}": "Frames are positions in the video, from 1.\n"})


def write_zip(path: str | Path, files: Iterable[tuple[str, str]]) -> None:
    """Write (name, text) pairs as a zip."""
    with atomic_path(path) as partial, zipfile.ZipFile(partial, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.comment = ZIP_SIGNATURE
        for name, text in files:
            archive.writestr(name, text)


def _label_files(rows: Rows, class_names: Sequence[str], ignored: Rows | None = None) -> dict[str, str]:
    if (needed := rows.classes.max(initial=0) + 1) > len(class_names):
        raise UtopiaError(f"The tracks reach class {needed}, so name that many classes, not {len(class_names)}.")
    if any(name.strip().splitlines() != [name.strip()] for name in class_names):
        raise UtopiaError(f"Each class name must be one line of text, but they are {list(class_names)}.")
    rows = rows.by_frame()
    unflagged = format_rows(ignored, "0,%d,1", ignored.classes + 1) if ignored else []
    return {
        "gt/gt.txt": "".join([*format_rows(rows, "1,%d,1", rows.classes + 1), *unflagged]),
        "gt/labels.txt": "".join(f"{name}\n" for name in class_names),
    }


def _write_files(folder: Path, files: dict[str, str]) -> None:
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8", newline="\n")
