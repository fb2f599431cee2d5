"""Writing a file so that it is either whole or absent."""

import errno
import glob
import os
import re
import shutil
import sys
import tempfile
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from utopia.errors import UtopiaError

_NO_ROOM = (errno.ENOSPC, errno.EFBIG, errno.EDQUOT)


@contextmanager
def atomic_path(path: str | Path) -> Iterator[Path]:
    """Yield an unused hidden path beside `path`, with the same suffix, and move it to `path` if the block succeeds.

    The block may make a file or a folder there. A folder that holds anything is never replaced, and what is replaced
    passes on its permissions.
    """
    path = Path(path)
    if path.is_dir() and any(path.iterdir()):
        raise UtopiaError(f"{path} is a folder that already holds files. Choose another output path.")
    with _naming(path):
        if path.is_char_device() or path.is_fifo():
            yield path  # a rename would replace the device or pipe itself
        else:
            descriptor = _descriptor(path)
            with _replacing(path.resolve()) if descriptor is None else _adding_to(descriptor, path.suffix) as partial:
                yield partial


@contextmanager
def growing_path(path: Path) -> Iterator[Path]:
    """In place of `atomic_path`, for a file that is read while it is written, and that a failure must leave."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with _naming(path):
        yield path.absolute()


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.filename is None and error.errno in _NO_ROOM:  # a write does not know its file's name
            raise OSError(error.errno, error.strerror, str(path)) from error
        raise


def is_stream(path: Path) -> bool:
    """Whether it is a pipe, a device, or a name such as /dev/stdout for a file that is already open."""
    return path.is_char_device() or path.is_fifo() or _descriptor(path) is not None


def _descriptor(path: Path) -> int | None:
    name = os.path.abspath(path)
    if match := re.fullmatch(r"/(?:dev|proc/self)/fd/(\d+)", name):
        return int(match[1])
    return {"/dev/stdout": 1, "/dev/stderr": 2}.get(name)


@contextmanager
def _adding_to(descriptor: int, suffix: str) -> Iterator[Path]:
    """Opening /dev/stdout anew would empty the log that the shell has pointed it at."""
    with tempfile.TemporaryDirectory() as folder:
        partial = Path(folder, f"output{suffix}")
        yield partial
        sys.stdout.flush()
        with partial.open("rb") as source, open(descriptor, "wb", closefd=False) as target:
            shutil.copyfileobj(source, target)


def remove_partial_files(path: Path) -> None:
    """Delete what killed processes had begun to write for `path`. No other process may be writing it."""
    path = path.resolve()
    for partial in path.parent.glob(f"{glob.escape(_partial_prefix(path))}*.partial{glob.escape(path.suffix)}"):
        _remove(partial)


def _partial_prefix(path: Path) -> str:
    return f".{path.stem[:40]}.{zlib.crc32(os.fsencode(path.name)):08x}"


def _remove(partial: Path) -> None:
    if partial.is_dir():
        shutil.rmtree(partial)
    else:
        partial.unlink(missing_ok=True)


@contextmanager
def _replacing(path: Path) -> Iterator[Path]:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{_partial_prefix(path)}{uuid.uuid4().hex[:8]}.partial{path.suffix}")
    try:
        if path.is_file():
            partial.touch(0o600)  # a private file must not be readable while it is written either
        yield partial
        if partial.is_file():
            with partial.open("rb+") as file:
                os.fsync(file.fileno())
        if path.exists():
            shutil.copymode(path, partial)
        if path.is_dir() and partial.is_dir():
            path.rmdir()  # Windows does not rename over a folder, even an empty one
        partial.replace(path)
    except OSError as error:
        if str(error.filename).startswith(str(partial)):  # name the file that the user asked for
            raise OSError(error.errno, error.strerror, str(path)) from error
        raise
    finally:
        _remove(partial)
