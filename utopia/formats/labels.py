"""Label files, sorted by the part that each box plays in training and scoring."""

from __future__ import annotations

import logging
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from utopia.errors import UtopiaError
from utopia.formats import tables
from utopia.formats.rules import CVAT, MOT15, Rules
from utopia.formats.text import Table, read_text
from utopia.geometry import covered_fraction
from utopia.rows import Rows

logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Labels:
    """A sequence's labels. Each part is in frame order.

    Attributes:
        objects: what is trained on and scored. Classes index the sequence's `class_names`.
        distractors: a result that matches one is dropped.
        regions: a result that they cover by half or more is dropped.
        unscored: real objects that do not count: those with flag 0 or inside a region, and crowds.
        background: occluders, vehicles and other classes. They only compete with distractors for a match.
        visibility: (len(objects),) the visible fraction of each object; 1 where the labels give none.
    """

    objects: Rows
    distractors: Rows
    regions: Rows
    unscored: Rows
    background: Rows
    visibility: np.ndarray
    rules: Rules

    @property
    def parts(self) -> tuple[Rows, Rows, Rows, Rows, Rows]:
        return self.objects, self.distractors, self.regions, self.unscored, self.background

    @cached_property
    def ignored(self) -> Rows:
        """Boxes that a detector should learn as neither object nor background. Their classes mean nothing."""
        return Rows.concatenate([self.distractors, self.regions, self.unscored]).by_frame()

    def between(self, first: int, last: int) -> Labels:
        start, stop = np.searchsorted(self.objects.frames, [first, last + 1])
        objects, distractors, regions, unscored, background = (part.between(first, last) for part in self.parts)
        return Labels(objects, distractors, regions, unscored, background, self.visibility[start:stop], self.rules)

    def of_classes(self, classes: list[int]) -> Labels:
        """Keep these classes, renumbered by their place in the list. Other objects become background."""
        places = np.full(len(self.objects), -1)
        for place, index in enumerate(classes):
            places[self.objects.classes == index] = place
        kept = places >= 0
        objects = replace(self.objects, classes=places)[kept]
        background = Rows.concatenate([self.background, self.objects[~kept]]).by_frame()
        return replace(self, objects=objects, background=background, visibility=self.visibility[kept])


def read_class_names(label_file: Path, rules: Rules) -> tuple[str, ...]:
    if rules.class_names is not None:
        return rules.class_names
    path = label_file.with_name("labels.txt")
    names = tuple(line.strip() for line in read_text(path).split("\n") if line.strip())
    if not names:
        raise UtopiaError(f"{path} is empty. List the class names in it, one to a line.")
    return names


def read_labels(
    path: Path, rules: Rules, length: int | None, image_numbers: list[int] | None = None, size: tables.Size = None
) -> Labels:
    """Read a label file for a video of `length` frames, if that is known.

    CVAT names a frame by its image's name where that is a number: `image_numbers` lists those names in order.
    """
    table = tables.read_box_table(path, size, class_names=read_class_names(path, rules))
    rows = _cvat_rows(table, length, image_numbers) if rules == CVAT else _mot_rows(table, length)
    if rules.distractors and len(rows) and not tables.has_classes(table):
        rules = MOT15
    categories = _categories(table, rules)
    rows = replace(rows, scores=np.ones(len(rows)), classes=categories - 1)

    finite = np.isfinite(rows.boxes).all(axis=1)
    if not finite.all():
        line = table.line_numbers[int(finite.argmin())]
        logger.warning(f"{path}: skipped {(~finite).sum()} boxes that are not finite, the first on line {line}.")
    distractors, regions = np.isin(categories, rules.distractors), np.isin(categories, rules.regions) & finite
    of_scored_class = np.isin(categories, categories if rules.scored is None else rules.scored)
    objects = of_scored_class & finite & (table.values[:, tables.SCORE] != 0)
    tables.refuse_repeated_ids(table, rows, objects)
    objects[objects] = ~inside_regions(rows[objects], rows[regions])
    unscored = (of_scored_class & ~objects) | np.isin(categories, rules.crowds)
    background = ~(objects | distractors | regions | unscored)

    in_order = np.flatnonzero(finite)[np.argsort(rows.frames[finite], kind="stable")]

    def chosen(mask: np.ndarray) -> np.ndarray:
        return in_order[mask[in_order]]

    return Labels(
        objects=rows[chosen(objects)],
        distractors=rows[chosen(distractors)],
        regions=rows[chosen(regions)],
        unscored=rows[chosen(unscored)],
        background=rows[chosen(background)],
        visibility=_visibility(table, rules)[chosen(objects)],
        rules=rules,
    )


def inside_regions(rows: Rows, regions: Rows) -> np.ndarray:
    """(N,) whether the regions of its frame cover half or more of each box."""
    inside = np.zeros(len(rows), bool)
    order = np.argsort(rows.frames, kind="stable")
    frames = np.unique(regions.frames)
    for frame, own in zip(frames, rows.by_frame().slices(frames), strict=True):
        inside[order[own]] = covered_fraction(rows.boxes[order[own]], regions.at(frame).boxes) >= 0.5
    return inside


def _mot_rows(table: Table, length: int | None) -> Rows:
    return replace(tables.rows_of(table, length), ids=tables.identities(table))


def _cvat_rows(table: Table, length: int | None, image_numbers: list[int] | None) -> Rows:
    if image_numbers:
        rows = tables.rows_of(table, None, first_frame=0)
        table.refuse(~np.isin(rows.frames, image_numbers), tables.FRAME, "frame {} has no image of that name.")
        frames = np.searchsorted(image_numbers, rows.frames) + 1
    else:
        from_zero = int((table.values[:, tables.FRAME] == 0).any())
        rows = tables.rows_of(table, None if length is None else length - from_zero, first_frame=0)
        frames = rows.frames + from_zero
    ids = tables.identities(table)
    untracked = ids < 0
    ids[untracked] = ids.max(initial=0) + 1 + np.arange(untracked.sum())
    return replace(rows, frames=frames, ids=ids)


def _categories(table: Table, rules: Rules) -> np.ndarray:
    """(N,) column 8, or 1 throughout where it is not a class."""
    if not rules.has_categories or not (rules.regions or tables.has_classes(table)):
        return np.ones(len(table.values), np.int64)
    valid = rules.categories or range(1, len(read_class_names(table.path, rules)) + 1)
    return table.whole_numbers(tables.CLASS, f"{rules.name} class", valid[0], valid[-1])


def _visibility(table: Table, rules: Rules) -> np.ndarray:
    # Column 9 is a world coordinate in MOT15 and a grade of truncation in VisDrone.
    if not rules.has_categories or rules.regions:
        return np.ones(len(table.values))
    values = table.values[:, tables.VISIBILITY]
    return np.where(values >= 0, np.minimum(values, 1), 1)
