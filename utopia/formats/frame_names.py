"""What the names of a folder's images say: which are frames, their order, and their times."""

import logging
import re
from collections import defaultdict
from datetime import datetime
from itertools import pairwise
from pathlib import Path

import numpy as np

from utopia.errors import UtopiaError
from utopia.formats.frame import Timing

logger = logging.getLogger(__name__)

DAY = 86_400
FASTEST_STEP = 0.002  # seconds; `shot1.0001` and `shot1.0002` are not times
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = rf"(?:{'|'.join(_MONTHS)})[a-z]*"
_FIELD = re.compile(rf"\d+(?:\.\d+)?|(?<![a-z])(?:{_MONTH}|[ap]m)(?![a-z])")
_CLOCK = (
    r"(?P<hour>\d\d|\d(?=\D))(?P<mark>[-_:.h ]?)(?P<minute>[0-5]\d)"
    r"(?:[-_:.m ]?(?P<second>[0-5]\d)(?:(?P<point>[-_.,s ]?)(?P<part>\d+))?|(?<=\D\d\d))(?!\d)\s?(?P<noon>[ap]m\b)?"
)
_THEN_CLOCK = rf"(?:\D{{0,4}}{_CLOCK}|(?!\d))"
_YEAR = r"(?P<year>(?:19|20)\d\d)"
_YEAR_FIRST = re.compile(rf"(?<!\d){_YEAR}[-_. ]?(?P<a>\d\d|\d(?=\D)|{_MONTH})[-_. ]?(?P<b>\d\d|\d(?!\d)){_THEN_CLOCK}")
_YEAR_LAST = re.compile(
    rf"(?<!\d)(?P<a>\d\d|\d(?=\D)|{_MONTH})[-_. ]?(?P<b>\d\d?|{_MONTH})[-_., ]*{_YEAR}{_THEN_CLOCK}"
)
_CLOCK_ALONE = re.compile(rf"(?<!\d)(?=\d\d?[-_:.h]\d\d[-_:.m]\d\d){_CLOCK}")
# Seconds since 1970, for the years 2001 to 2096, or thousandths, millionths or billionths of them.
_UNIX = re.compile(r"(?<![\d.])(?P<whole>[1-3]\d{9})(?:(?P<point>[._-]|(?=(?:\d{3}){1,3}(?!\d)))(?P<part>\d+))?(?!\d)")
_DECIMAL = re.compile(r"(?<![\d.])(\d+(?:\.\d+)?)\D*$")


def order_frames(folder: Path, names: list[str]) -> tuple[tuple[str, ...], Timing]:
    """The frames in order, and what their names say about time."""
    ordered = sorted((natural_order(name), name) for name in names)
    names = [name for _, name in ordered]
    stems = [_stem(name) for name in names]
    seconds = _seconds(folder, stems) if len(names) > 1 else None
    for (place, name), (next_place, next_name) in pairwise(ordered):
        if place == next_place and (seconds is None or _stem(name) == _stem(next_name)):
            raise UtopiaError(f"{folder} holds both {name} and {next_name} for one frame. Move one set elsewhere.")
    if seconds is None:
        return tuple(names), _counted(folder, names, [place for place, _ in ordered])
    order = np.argsort(seconds, kind="stable")
    return tuple(names[at] for at in order), _timed(seconds[order])


def _stem(name: str) -> str:
    return name.rpartition(".")[0].lower()


def natural_order(name: str) -> list[str | int]:
    pieces = re.split(r"(\d+)", _stem(name))
    return [int(piece) if position % 2 else piece for position, piece in enumerate(pieces)]


def one_series(folder: Path, names: list[str]) -> list[str]:
    """The names of one pattern, such as `frame_12`, without strays (`cover.png`) and companions (`frame_12_mask`)."""
    by_pattern = defaultdict(list)
    for name in names:
        by_pattern[_FIELD.sub("0", _stem(name))].append(name)
    patterns = sorted(by_pattern, key=lambda pattern: (-len(by_pattern[pattern]), len(pattern)))
    most = len(by_pattern[patterns[0]])
    series = [each for each in patterns if len(by_pattern[each]) > max(2, most / 10) or len(by_pattern[each]) == most]
    plainest = min(series, key=len)
    stems = {_stem(name) for name in by_pattern[plainest]}

    def accompanies(pattern: str) -> bool:
        """Whether it is the plainest pattern with more around it, for frames that exist."""
        before, found, after = pattern.partition(plainest)
        around = re.compile(f"{re.escape(before)}(.*){re.escape(after)}".replace("0", r"\d+"))
        matches = (around.fullmatch(_stem(name)) for name in by_pattern[pattern])
        return bool(found) and all(match and match[1] in stems for match in matches)

    others = [pattern for pattern in series if pattern != plainest and not accompanies(pattern)]
    if (
        2 * sum(len(by_pattern[pattern]) for pattern in series) <= len(names)
        or most == 1
        or (others and len(series) > 8)
    ):
        return names  # they follow no pattern, as where each has a hash in it
    if others:
        raise _two_series(folder, min(by_pattern[plainest]), min(by_pattern[others[0]]))
    if strays := sorted(set(names) - set(by_pattern[plainest])):
        logger.warning(f"{folder}: skipped {len(strays)} images not named like the frames, such as {strays[0]}.")
    return by_pattern[plainest]


def _counted(folder: Path, names: list[str], places: list[list[str | int]]) -> Timing:
    """Where one number in the names counts the frames, time passes over the numbers that are missing."""
    fields = list(zip(*places, strict=False)) if len({len(place) for place in places}) == 1 else []
    varying = [values for values in fields if len(set(values)) > 1]
    _refuse_interleaved(folder, names, fields)
    if len(varying) != 1 or not isinstance(varying[0][0], int):
        return Timing()
    gaps = np.array([int(later) - int(earlier) for earlier, later in pairwise(varying[0])], float)
    steps = gaps / np.quantile(gaps, 0.5, method="lower")
    if not (jumps := np.flatnonzero(steps > 1.5)).size:
        return Timing()
    logger.warning(
        f"{folder}: frames are missing between {names[jumps[0]]} and {names[jumps[0] + 1]}"
        f"{f', and in {len(jumps) - 1} more places' if len(jumps) > 1 else ''}. "
        "Time passes over them, and the frames that are there are numbered by position."
    )
    return Timing(None, np.r_[0, steps.cumsum()], only_gaps=True)


def _refuse_interleaved(folder: Path, names: list[str], fields: list[tuple[str | int, ...]]) -> None:
    """Names such as `cam1_0001` and `cam2_0001` follow one pattern, yet count the same frames twice."""
    varying = sorted((len(set(values)), place) for place, values in enumerate(fields) if len(set(values)) > 1)
    if len(varying) != 2 or not varying[0][0] < varying[1][0] < len(names):
        return
    place = varying[0][1]
    if place % 2 and str(fields[place - 1][0])[-1:].isalpha():
        other = next(name for name, value in zip(names, fields[place], strict=True) if value != fields[place][0])
        raise _two_series(folder, names[0], other)


def _two_series(folder: Path, one: str, other: str) -> UtopiaError:
    return UtopiaError(f"{folder} holds two series of images, such as {one} and {other}. Give each its own folder.")


def _timed(seconds: np.ndarray) -> Timing:
    """From times in order. Frames that share a second are spread over it; those that share a date have no time."""
    moments, starts, counts = np.unique(seconds, return_index=True, return_counts=True)
    if len(moments) == len(seconds):
        return Timing.of(seconds, 0.001)
    if np.median(np.diff(moments)) > 1:
        return Timing()
    room = np.minimum(np.diff(moments, append=np.inf), np.median(np.diff(moments)))
    slots = np.maximum(counts, np.median(counts[1:-1]) if len(counts) > 2 else counts.max())
    within = np.arange(len(seconds)) - np.repeat(starts, counts).astype(float)
    within[: counts[0]] += slots[0] - counts[0]  # the recording began in the course of its first second
    return Timing.of(seconds + within * np.repeat(room / slots, counts), 0.001)


def _seconds(folder: Path, stems: list[str]) -> np.ndarray | None:
    """(F,) the time in each name, on any origin. None unless all have one, and they differ."""
    for pattern in (_YEAR_FIRST, _YEAR_LAST, _UNIX, _CLOCK_ALONE):
        if not pattern.search(stems[0]):
            continue
        found = [match.groupdict() for stem in stems if (match := pattern.search(stem))]
        if len(found) < len(stems):
            continue
        if any(each.get("hour", "") is None for each in found):  # what follows the date is a count, and no clock
            found = [each | dict.fromkeys(("hour", "minute", "second", "part", "noon"), "") for each in found]
        readings = [_whole_seconds(found, day_first) for day_first in (False, True)[: 1 + (pattern is _YEAR_LAST)]]
        if valid := [each for each in readings if each is not None]:
            seconds = _one_reading(folder, stems, valid) + _fractions(found, pattern is _UNIX)
            if np.ptp(seconds):
                return seconds
    return _decimals(stems)


def _whole_seconds(found: list[dict[str, str]], day_first: bool) -> np.ndarray | None:
    """None if some name is not a moment when read in this way."""
    try:
        seconds = np.array([int(each["whole"]) if "whole" in each else _moment(each, day_first) for each in found])
    except ValueError:
        return None
    return (seconds - seconds.min()).astype(float)


def _moment(fields: dict[str, str], day_first: bool) -> float:
    month, day = (fields.get(key, "1") for key in ("ba" if day_first else "ab"))
    hour, minute, second = (int(fields[key] or 0) for key in ("hour", "minute", "second"))
    if fields["noon"]:
        hour = hour % 12 + 12 * (fields["noon"] == "pm")
    number = int(month) if month.isdecimal() else _MONTHS.index(month[:3]) + 1
    return (
        datetime(int(fields.get("year", 1970)), number, int(day), hour, minute, second) - datetime.min
    ).total_seconds()


def _one_reading(folder: Path, stems: list[str], readings: list[np.ndarray]) -> np.ndarray:
    """Of day first and month first, the one in which no day goes by without a frame."""
    if len(readings) == 1 or np.array_equal(readings[0], readings[1]):
        return readings[0]
    unbroken = [each for each in readings if np.diff(np.sort(each)).max() < 2 * DAY]
    if len(unbroken) != 1:
        raise UtopiaError(
            f"{folder}: the dates in names such as {stems[-1]} may have the day or the month first. "
            "Rename the images with the year first, then the month."
        )
    return unbroken[0]


def _fractions(found: list[dict[str, str]], is_unix: bool) -> np.ndarray:
    """(F,) the digits after the seconds as a part of a second, or zeros where they count frames."""
    parts = [each["part"] or "" for each in found]
    if is_unix and found[0]["point"] in ("", None):
        return np.array([float(f"0.{part}") for part in parts])
    is_padded = {len(part) for part in parts} in ({3}, {6}, {9})
    counts = np.median(np.diff([int(part or 0) for part in parts])) == 1
    is_decimal = all(each["point"] in (".", ",", None) for each in found)
    # Tenths count 1, 2, 3 as well, but never reach 10.
    if (counts and (not is_decimal or max(map(len, parts)) > 1)) or not (is_padded or is_decimal):
        return np.zeros(len(parts))
    return np.array([float(f"0.{part}") for part in parts])


def _decimals(stems: list[str]) -> np.ndarray | None:
    """Seconds such as `12.04`, at the end of names that are otherwise the same."""
    if not any("." in stem for stem in stems):
        return None
    matches = [match for stem in stems if (match := _DECIMAL.search(stem))]
    if len(matches) < len(stems) or len({match.string[: match.start()] for match in matches}) > 1:
        return None
    seconds = np.array([float(match[1]) for match in matches])
    gaps = np.diff(np.sort(seconds))
    parts = [match[1].partition(".")[2] for match in matches]
    counts = np.median(np.diff([int(part or 0) for part in parts])) == 1
    if (
        not gaps.all()
        or np.quantile(gaps, 0.5, method="lower") < FASTEST_STEP
        or (counts and not np.ptp(np.floor(seconds)) and seconds[0] >= 1)
    ):
        return None
    return seconds
