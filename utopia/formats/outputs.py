"""Checking an output's path before any work: it must be writable, and hold nothing that we did not write."""

import os
import re
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from utopia.errors import UtopiaError
from utopia.formats.atomic import is_stream
from utopia.formats.export import ZIP_SIGNATURE
from utopia.formats.footage import VIDEO_SUFFIXES
from utopia.formats.images import IMAGE_SUFFIXES
from utopia.formats.video import WRITTEN_SUFFIXES, is_our_video

_TABLES = (".xlsx", ".xlsm", ".xls", ".ods", ".numbers", ".parquet", ".feather", ".h5", ".npy", ".npz")
_NOT_TEXT = (*VIDEO_SUFFIXES, *IMAGE_SUFFIXES, *_TABLES, ".gif", ".zip", ".ini", ".pth", ".safetensors", ".onnx")
_OUR_BOX = r"(,(-?\d+\.\d\d|nan|-?inf)){4},(-?\d+\.\d{4}|nan|-?inf),-?\d+,-1,-1"


class Kind(NamedTuple):
    """A kind of output: its name in messages, how to know one that we wrote, and its suffixes if it is not text."""

    name: str
    is_ours: Callable[[Path], bool]
    suffixes: tuple[str, ...] = ()


def _starts_with(pattern: str) -> Callable[[Path], bool]:
    def matches(path: Path) -> bool:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            return bool(re.fullmatch(pattern, file.readline(4096).rstrip("\n")))

    return matches


def _is_our_zip(path: Path) -> bool:
    if not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        return archive.comment == ZIP_SIGNATURE


RESULTS = Kind("result file", _starts_with(rf"\d+,\d+{_OUR_BOX}"))
DETECTIONS = Kind("file of detections", _starts_with(rf"\d+,-1{_OUR_BOX}"))
VIDEO = Kind("video", is_our_video, WRITTEN_SUFFIXES)
ZIP = Kind("zip", _is_our_zip, (".zip",))
# CVAT's layout is a zip or a new folder.
CVAT_UPLOAD = Kind("zip", _is_our_zip, (".zip", ""))


def csv_kind(header: str) -> Kind:
    return Kind("table", _starts_with(re.escape(header.rstrip())))


def check_output(path: Path, kind: Kind, *inputs: Path | None) -> None:
    """Stop unless `path` is free, or holds an earlier output of this kind that is none of the `inputs`."""
    if is_stream(path):
        return
    if path.exists() and any(each and each.exists() and path.samefile(each) for each in inputs):
        raise UtopiaError(f"{path} is also an input, and would be overwritten. Choose another output path.")
    if path.is_dir():
        if any(path.iterdir()):
            raise UtopiaError(f"{path} is a folder that already holds files. Choose another output path.")
    elif path.exists() and path.stat().st_size and not kind.is_ours(path):
        raise UtopiaError(
            f"{path} exists, and is not a {kind.name} that UTOPIA wrote. Choose another output path, or delete it."
        )
    suffix = path.suffix.lower()
    if suffix not in kind.suffixes and (suffix in _NOT_TEXT or (kind.suffixes and "" not in kind.suffixes)):
        advice = f"End its name with {', '.join(filter(None, kind.suffixes))}" if kind.suffixes else "It is text"
        raise UtopiaError(f"Cannot write a {kind.name} as {path}. {advice}.")
    folder = next(each for each in path.resolve().parents if each.exists())
    if not folder.is_dir():
        raise UtopiaError(f"Cannot write {path}, since {folder} is a file. Choose another output path.")
    for place in (folder, path):
        if place.exists() and not os.access(place, os.W_OK):
            raise UtopiaError(f"Cannot write {path}, since {place} is read-only. Choose another output path.")
