"""Writing a file so that it is either whole or absent."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from utopia.errors import UtopiaError


@contextmanager
def atomic_path(path: str | Path) -> Iterator[Path]:
    """Yield an unused hidden path beside `path`, with the same suffix, and move it to `path` if the block succeeds.

    The block may make a file or a folder there. A folder that holds anything is never replaced.
    """
    path = Path(path)
    if path.is_dir() and any(path.iterdir()):
        raise UtopiaError(f"{path} is a folder that already holds files. Choose another output path.")
    if path.is_char_device() or path.is_fifo():
        yield path  # a rename would replace the device or pipe itself
        return
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.stem[:40]}.{uuid.uuid4().hex[:8]}.partial{path.suffix}")
    try:
        yield partial
        if partial.is_file():
            with partial.open("rb+") as file:
                os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        if str(error.filename).startswith(str(partial)):  # name the file that the user asked for
            raise OSError(error.errno, error.strerror, str(path)) from error
        raise
    finally:
        if partial.is_dir():
            shutil.rmtree(partial)
        else:
            partial.unlink(missing_ok=True)


def refuse_overwriting(output: Path, *inputs: Path | None) -> None:
    """Stop if `output` is one of the files that the command reads."""
    if output.exists() and any(path and path.exists() and output.samefile(path) for path in inputs):
        raise UtopiaError(f"{output} is also an input, and would be overwritten. Choose another output path.")
