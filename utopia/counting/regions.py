"""The regions file: named lines and zones to count at, and the arena outside which nothing is tracked."""

from __future__ import annotations

import json
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from utopia.errors import UtopiaError
from utopia.formats.atomic import atomic_path
from utopia.formats.text import read_text

MAX_REGIONS = 1_000
MAX_CORNERS = 10_000
MAX_COORDINATE = 1_000_000  # pixels; a region may reach well outside the frame
_EXAMPLE = '{"lines": {"gate": [[x, y], [x, y]]}, "zones": {"bay": [[x, y], ...]}, "arena": [[x, y], ...]}'


@dataclass(frozen=True, eq=False)
class Regions:
    """All in pixels, as `x y` from the frame's top left corner.

    Attributes:
        lines: (2, 2) ends A and B, by name. `in` is towards the right hand of someone who walks from A to B.
        zones: (K, 2) corners, by name.
        arena: (K, 2) corners, or None for the whole frame.
    """

    lines: dict[str, np.ndarray] = field(default_factory=dict)
    zones: dict[str, np.ndarray] = field(default_factory=dict)
    arena: np.ndarray | None = None

    def __repr__(self) -> str:
        return f"Regions.from_dict({self.to_dict()})"

    @classmethod
    def from_dict(cls, content: Any) -> Regions:
        """Check what a regions file holds. The error's message names the region that is at fault."""
        if not isinstance(content, dict):
            raise UtopiaError(f"Regions are written as {_EXAMPLE}.")
        if unknown := [key for key in content if key not in ("lines", "zones", "arena")]:
            raise UtopiaError(f"The key {unknown[0][:40]!r} is not known. Regions are written as {_EXAMPLE}.")
        lines, zones, arena = _named(content, "lines"), _named(content, "zones"), content.get("arena")
        if shared := lines.keys() & zones.keys():
            raise UtopiaError(f"A line and a zone are both called {min(shared)!r}. Give each its own name.")
        return cls(
            {name: _line(points, f"The line {name!r}") for name, points in lines.items()},
            {name: _polygon(points, f"The zone {name!r}") for name, points in zones.items()},
            None if arena in (None, []) else _polygon(arena, "The arena"),
        )

    def to_dict(self) -> dict[str, Any]:
        """The inverse of `from_dict`, without the keys that hold nothing."""
        content = {
            "lines": {name: points.tolist() for name, points in self.lines.items()},
            "zones": {name: points.tolist() for name, points in self.zones.items()},
            "arena": None if self.arena is None else self.arena.tolist(),
        }
        return {key: value for key, value in content.items() if value}

    def in_arena(self, points: np.ndarray) -> np.ndarray:
        """(N,) whether each of the (N, 2) points lies in the arena or on its edge."""
        if self.arena is None:
            return np.ones(len(points), bool)
        return shapely.intersects_xy(shapely.Polygon(self.arena), points[:, 0], points[:, 1])


def read_regions(path: str | Path) -> Regions:
    text = read_text(Path(path))
    try:
        return Regions.from_dict(json.loads(text, object_pairs_hook=_without_repeats, parse_int=float))
    except json.JSONDecodeError as error:
        raise UtopiaError(f"{path}, line {error.lineno}: this is not valid JSON. {error.msg}.") from None
    except RecursionError:
        raise UtopiaError(f"{path} is nested too deeply. Regions are written as {_EXAMPLE}.") from None
    except UtopiaError as error:
        raise UtopiaError(f"{path}: {error}") from None


def write_regions(path: str | Path, regions: Regions) -> None:
    """The file is replaced in one step, so a reader never meets half of it."""
    with atomic_path(path) as partial:
        partial.write_text(json.dumps(regions.to_dict(), ensure_ascii=False) + "\n", encoding="utf-8")


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if repeated := [key for key, times in Counter(key for key, _ in pairs).items() if times > 1]:
        raise UtopiaError(f"The name {repeated[0]!r} is used twice. Give each region its own.")
    return dict(pairs)


def _named(content: dict[str, Any], key: str) -> dict[str, Any]:
    regions = content.get(key) or {}
    if not isinstance(regions, dict):
        raise UtopiaError(f"The {key} need names, as in {_EXAMPLE}.")
    if len(regions) > MAX_REGIONS:
        raise UtopiaError(f"There are more {key} than the limit of {MAX_REGIONS:,}.")
    for name in regions:
        if not name.strip() or any(mark < " " or "\ud800" <= mark <= "\udfff" for mark in name):
            raise UtopiaError(f"{name[:40]!r} cannot name one of the {key}. Use one line of text.")
    return regions


def _points(points: Any, subject: str) -> np.ndarray:
    if not isinstance(points, list) or not all(_is_point(point) for point in points):
        raise UtopiaError(f"{subject} must be a list of [x, y] points, in pixels up to {MAX_COORDINATE:,}.")
    array = np.array(points, np.float64).reshape(-1, 2)
    if ((array >= 0) & (array <= 1)).all() and array.any():
        raise UtopiaError(f"{subject} lies within one pixel. Give pixels, not fractions of the frame.")
    return array


def _is_point(point: Any) -> bool:
    return (
        isinstance(point, list)
        and len(point) == 2
        and all(type(value) in (int, float) and abs(value) <= MAX_COORDINATE for value in point)
    )


def _line(points: Any, subject: str) -> np.ndarray:
    ends = _points(points, subject)
    if len(ends) != 2 or (ends[0] == ends[1]).all():
        raise UtopiaError(f"{subject} needs two ends that differ, as [[x, y], [x, y]].")
    return ends


def _polygon(points: Any, subject: str) -> np.ndarray:
    corners = _points(points, subject)
    if not 3 <= len(corners) <= MAX_CORNERS:
        raise UtopiaError(f"{subject} needs from 3 to {MAX_CORNERS:,} corners, and has {len(corners):,}.")
    if not shapely.Polygon(corners).is_valid:
        raise UtopiaError(f"{subject} has edges that cross, or no area. Give its corners in order round the outline.")
    return corners
