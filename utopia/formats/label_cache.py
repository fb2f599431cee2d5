"""Parsed labels kept on disk and mapped into memory, for data sets too large to parse in every run and rank."""

import hashlib
import logging
import os
from functools import lru_cache
from pathlib import Path

import numpy as np

from utopia.formats.atomic import atomic_path
from utopia.formats.labels import Labels, read_labels
from utopia.formats.rules import ALL_RULES, Rules
from utopia.rows import Rows

logger = logging.getLogger(__name__)

_LAYOUT_VERSION = 1
_PARTS = 5


def read_cached_labels(path: Path, rules: Rules, length: int | None) -> Labels:
    """As `read_labels`, parsing the file again only when its size or modification time changes."""
    status = path.stat()
    return _load(path.absolute(), rules, length, (status.st_size, status.st_mtime_ns))


@lru_cache(maxsize=32)
def _load(path: Path, rules: Rules, length: int | None, stamp: tuple[int, int]) -> Labels:
    from platformdirs import user_cache_path

    key = hashlib.sha256(repr((_LAYOUT_VERSION, str(path), rules, length, stamp)).encode()).hexdigest()[:32]
    cache = Path(os.environ.get("UTOPIA_CACHE") or user_cache_path("utopia")) / "labels" / f"{key}.npy"
    try:
        return _map(cache)
    except (OSError, ValueError, EOFError):  # not indexed yet, or damaged
        labels = read_labels(path, rules, length)
    try:
        with atomic_path(cache) as partial:
            np.save(partial, _pack(labels))
    except OSError as error:
        _warn_once(f"Labels cannot be cached in {cache.parent} ({error.strerror}). Set UTOPIA_CACHE to another folder.")
        return labels
    return _map(cache)


def _map(cache: Path) -> Labels:
    return _unpack(np.asarray(np.load(cache, mmap_mode="c")))  # each mapping keeps a file open


@lru_cache
def _warn_once(message: str) -> None:
    logger.warning(message)


def _pack(labels: Labels) -> np.ndarray:
    """One flat int64 array: the rules, each part's length, the columns of all parts, then the visibility."""
    rows = Rows.concatenate(labels.parts)
    head = [ALL_RULES.index(labels.rules), *(len(part) for part in labels.parts)]
    floats = np.concatenate([rows.boxes.ravel(), labels.visibility])
    return np.concatenate([head, rows.frames, rows.ids, rows.classes, floats.view(np.int64)])


def _unpack(packed: np.ndarray) -> Labels:
    rules, ends, body = ALL_RULES[packed[0]], np.cumsum(packed[1 : 1 + _PARTS]), packed[1 + _PARTS :]
    count = int(ends[-1])
    frames, ids, classes = body[: 3 * count].reshape(3, count)
    boxes, visibility = np.split(body[3 * count :].view(np.float64), [4 * count])
    rows = Rows(frames, ids, boxes.reshape(count, 4), np.broadcast_to(1.0, count), classes)
    objects, distractors, regions, unscored, background = (
        rows[start:stop] for start, stop in zip([0, *ends[:-1]], ends, strict=True)
    )
    return Labels(objects, distractors, regions, unscored, background, visibility, rules)
