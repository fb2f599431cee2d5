"""The folder beside a result file that holds the work on it until it is written."""

import hashlib
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from utopia.errors import UtopiaError
from utopia.pipeline.journal import STATE_FILE

# It also marks the folder as ours.
MARK_FILE = "repeat-the-command-or-delete-this-folder"
ATTEMPT_NAME = re.compile(r"[0-9a-f]{24}")


def unfinished_folder(result: Path) -> Path:
    """`<result>.unfinished`, checked to be absent or ours."""
    result = result.resolve()
    folder = result.with_name(f"{result.name}.unfinished")
    if folder.is_file() or (folder.exists() and any(folder.iterdir()) and not (folder / MARK_FILE).exists()):
        raise UtopiaError(f"{folder} is in the way of this run's working files. Move it, or choose another --out.")
    return folder


@contextmanager
def attempt_in(folder: Path, inputs: object) -> Iterator[Path]:
    """A subfolder for work that depends on `inputs`. A mistyped command thus leaves another's work as it is."""
    attempt = folder / hashlib.sha256(ascii(inputs).encode()).hexdigest()[:24]
    folder.mkdir(parents=True, exist_ok=True)
    (folder / MARK_FILE).touch()
    try:
        lock = FileLock(folder / "lock", blocking=False).acquire()
    except Timeout:
        raise UtopiaError(
            f"Another run is writing {folder.with_suffix('')}. Wait for it, or choose another --out."
        ) from None
    try:
        with lock:
            attempt.mkdir(exist_ok=True)
            yield attempt
    finally:
        if not any(folder.glob(f"*/{STATE_FILE}")):
            remove_unfinished(folder)


def remove_unfinished(folder: Path) -> None:
    """Delete all attempts. Anything else that the folder holds stays."""
    for attempt in folder.glob("*"):
        if ATTEMPT_NAME.fullmatch(attempt.name):
            (attempt / STATE_FILE).unlink(missing_ok=True)  # first, so that a kill leaves nothing to go on from
            shutil.rmtree(attempt)
    for name in ("lock", MARK_FILE):
        (folder / name).unlink(missing_ok=True)
    with suppress(OSError):
        folder.rmdir()
