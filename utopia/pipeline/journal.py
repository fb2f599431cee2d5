"""The frames that a run has finished, on disk, so that the same command can go on after any interruption."""

import hashlib
import os
import pickle
import shutil
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from utopia.formats.atomic import atomic_path
from utopia.formats.images import ImageFolder
from utopia.formats.labelled_video import Sequence
from utopia.pipeline.snapshot import freeze, thaw

COMMIT_SECONDS, SLOW_FRAME_SECONDS = 2.0, 0.5
FRAMES_IN_A_BLOCK = 128
STATE_FILE, BLOCKS_FILE = "state", "blocks"


class Block(NamedTuple):
    """F frames from number `first`, each of K arrays.

    Attributes:
        lengths: (K, F), the arrays' lengths.
        columns: For each of the K, all frames' arrays end to end.
    """

    first: int
    times: np.ndarray
    lengths: np.ndarray
    columns: list[np.ndarray]

    def frames(self) -> Iterator[tuple[int, float, list[np.ndarray]]]:
        """Each frame's number, time and arrays."""
        stops = self.lengths.cumsum(axis=1)
        spans = zip(self.times.tolist(), (stops - self.lengths).T.tolist(), stops.T.tolist(), strict=True)
        for number, (seconds, starts, ends) in enumerate(spans, self.first):
            yield number, seconds, [column[a:b] for column, a, b in zip(self.columns, starts, ends, strict=True)]


class Journal:
    """A few arrays for each frame of a sequence, from its first, and the state that made them.

    Frames are appended to one file. Every few seconds the state is replaced in one step, together with the length
    of that file, so whatever a kill or a full disk leaves beyond that length is never read.

    Attributes:
        state: What the frames so far have led to: the `fresh` one, unless `folder` holds work on these very frames.
        done: The number of frames so far.
    """

    def __init__(self, folder: Path, sequence: Sequence, fresh: Any) -> None:
        self._folder, self._sequence = folder, sequence
        self._waiting: list[tuple[float, tuple[np.ndarray, ...]]] = []
        self._began_at = self._committed_at = time.monotonic()
        if not self._take_up():
            self.state, self.done, self._bytes = fresh, 0, 0
            (folder / STATE_FILE).unlink(missing_ok=True)
            shutil.rmtree(folder)  # with all that was made of the earlier frames
            folder.mkdir()
        with (folder / BLOCKS_FILE).open("ab") as file:
            file.truncate(self._bytes)
        self._began_with = self.done

    def append(self, seconds: float, *arrays: np.ndarray) -> None:
        """Add the next frame. The `state` must have taken it in, and no later one."""
        self._waiting.append((seconds, arrays))
        self.done += 1
        now = time.monotonic()
        # Workers finish slow frames in bursts, whose last would wait a whole round for the clock.
        is_slow = now - self._began_at >= SLOW_FRAME_SECONDS * (self.done - self._began_with)
        is_due = is_slow or now - self._committed_at >= COMMIT_SECONDS
        # A lone last frame would get all of a network's threads, which can change the order of its sums.
        if is_due and self.done + 1 != len(self._sequence.numbers):
            self.commit()
        elif len(self._waiting) == FRAMES_IN_A_BLOCK:
            self._write_block()

    def commit(self) -> None:
        """Make all frames so far outlast a power cut."""
        self._write_block()
        with (self._folder / BLOCKS_FILE).open("ab") as file:
            os.fsync(file.fileno())
        with atomic_path(self._folder / STATE_FILE) as partial:
            partial.write_bytes(freeze((self.state, self.done, self._bytes)))
        self._committed_at = time.monotonic()

    def blocks(self) -> Iterator[Block]:
        """All frames so far."""
        self._write_block()
        return (block for _, block in self._read(self._bytes))

    def frames(self) -> Iterator[tuple[int, float, list[np.ndarray]]]:
        return (frame for block in self.blocks() for frame in block.frames())

    def _write_block(self) -> None:
        if not self._waiting:
            return
        times, frames = zip(*self._waiting, strict=True)
        parts = list(zip(*frames, strict=True))
        footage = self._fingerprint(self._sequence.first + self.done - len(times), len(times))
        with (self._folder / BLOCKS_FILE).open("ab") as file:
            for array in (footage, times, [list(map(len, each)) for each in parts], *map(np.concatenate, parts)):
                np.save(file, array, allow_pickle=False)
            self._bytes = file.tell()
        self._waiting.clear()

    def _read(self, size: int) -> Iterator[tuple[str, Block]]:
        first = self._sequence.first
        with (self._folder / BLOCKS_FILE).open("rb") as file:
            while file.tell() < size:
                footage, times, lengths = (np.load(file) for _ in range(3))
                yield str(footage), Block(first, times, lengths, [np.load(file) for _ in lengths])
                first += len(times)

    def _take_up(self) -> bool:
        """Load earlier work, if it is whole and its frames and their times are still the same."""
        try:
            self.state, self.done, self._bytes = thaw((self._folder / STATE_FILE).read_bytes())
            return self.done <= len(self._sequence.numbers) and all(
                footage == self._fingerprint(block.first, len(block.times))
                for footage, block in self._read(self._bytes)
            )
        except (FileNotFoundError, EOFError, ValueError, TypeError, pickle.UnpicklingError):
            return False

    def _fingerprint(self, first: int, count: int) -> str:
        """Of what `Source.fingerprint` leaves out: so many frames' times, and their files if they are images."""
        part = self._sequence.cut(first, first + count - 1)
        digest = hashlib.sha256(part.times.tobytes())
        if isinstance(part.footage, ImageFolder):
            for path in map(part.footage.path_of, part.numbers):
                status = path.stat()
                digest.update(ascii((path.name, status.st_size, status.st_mtime_ns)).encode())
        return digest.hexdigest()
