"""Label files, sorted by the part that each box plays in training and scoring."""

from __future__ import annotations

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from utopia.errors import UtopiaError
from utopia.formats import tables
from utopia.formats.images import ImageFolder
from utopia.formats.rules import CVAT, MOT15, Rules
from utopia.formats.text import Table, read_text
from utopia.geometry import covered_fraction
from utopia.rows import Rows

logger = logging.getLogger(__name__)

# Beside gt.txt, either of these says that its frames are positions, whatever the images are called.
POSITION_MARKS = ("numbering.txt", "frames.txt")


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
        frames: the rising numbers of the frames that were labelled, or None for all.
        absent, incomplete: in TAO, the classes that the video is known to lack, and those with unlabelled objects.
    """

    objects: Rows
    distractors: Rows
    regions: Rows
    unscored: Rows
    background: Rows
    visibility: np.ndarray
    rules: Rules
    frames: np.ndarray | None = None
    absent: tuple[int, ...] = ()
    incomplete: tuple[int, ...] = ()

    @property
    def parts(self) -> tuple[Rows, Rows, Rows, Rows, Rows]:
        return self.objects, self.distractors, self.regions, self.unscored, self.background

    @cached_property
    def ignored(self) -> Rows:
        """Boxes that a detector should learn as neither object nor background. Their classes mean nothing."""
        return Rows.concatenate([self.distractors, self.regions, self.unscored]).by_frame()

    def between(self, first: int, last: int) -> Labels:
        start, stop = np.searchsorted(self.objects.frames, [first, last + 1])
        return self._with_parts([part.between(first, last) for part in self.parts], self.visibility[start:stop])

    def renumbered(self, old: np.ndarray, new: np.ndarray) -> Labels:
        """The labels of the rising frames `old`, as frames `new`."""

        def moved(part: Rows) -> tuple[Rows, np.ndarray]:
            kept = np.flatnonzero(np.isin(part.frames, old))
            frames = new[old.searchsorted(part.frames[kept])]
            order = np.argsort(frames, kind="stable")
            return replace(part[kept[order]], frames=frames[order]), kept[order]

        parts, origins = zip(*map(moved, self.parts), strict=True)
        return replace(self._with_parts(list(parts), self.visibility[origins[0]]), frames=np.sort(new))

    def under(self, rules: Rules) -> Labels:
        """These labels, which must have been sorted by those rules."""
        if rules != self.rules:
            raise UtopiaError(f"These labels were read by the rules of {self.rules.name}, and not of {rules.name}.")
        return self

    def of_classes(self, classes: list[int]) -> Labels:
        """Keep these classes, renumbered by their place in the list. Other objects become background."""
        places = np.full(len(self.objects), -1)
        for place, index in enumerate(classes):
            places[self.objects.classes == index] = place
        kept = places >= 0
        objects = replace(self.objects, classes=places)[kept]
        background = Rows.concatenate([self.background, self.objects[~kept]]).by_frame()
        absent, incomplete = (
            tuple(place for place, index in enumerate(classes) if index in each)
            for each in (self.absent, self.incomplete)
        )
        chosen = replace(self, objects=objects, background=background, visibility=self.visibility[kept])
        return replace(chosen, absent=absent, incomplete=incomplete)

    def _with_parts(self, parts: list[Rows], visibility: np.ndarray) -> Labels:
        objects, distractors, regions, unscored, background = parts
        rest = visibility, self.rules, self.frames, self.absent, self.incomplete
        return Labels(objects, distractors, regions, unscored, background, *rest)


@dataclass(frozen=True, eq=False)
class ListedLabels:
    """Labels from a source that lists the frames it covers: COCO's JSON, a YOLO folder, or corrections.

    Attributes:
        numbers: those frames, rising.
        read: gives the labels under some rules.
        has_identities: if not, each box has an id of its own.
        images: the images of `numbers` alone.
        frame_of_image, class_of_category: COCO's ids, by which results in its JSON go.
    """

    class_names: tuple[str, ...]
    numbers: np.ndarray
    read: Callable[[Rules], Labels]
    has_identities: bool = True
    images: ImageFolder | None = None
    frame_of_image: Mapping[Any, int] = field(default_factory=dict)
    class_of_category: Mapping[Any, int] = field(default_factory=dict)

    def renumbered(self, old: np.ndarray, new: np.ndarray) -> ListedLabels:
        read = partial(_read_renumbered, self.read, old, new)
        return ListedLabels(self.class_names, np.sort(new), read, self.has_identities)


def _read_renumbered(read: Callable[[Rules], Labels], old: np.ndarray, new: np.ndarray, rules: Rules) -> Labels:
    return read(rules).renumbered(old, new)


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
    if any(path.with_name(name).is_file() for name in POSITION_MARKS):
        image_numbers = None
    rows = _cvat_rows(table, length, image_numbers) if rules == CVAT else _mot_rows(table, length)
    if rules.distractors and len(rows) and not tables.has_classes(table):
        rules = MOT15
    if rules.is_assumed:
        # MOTChallenge gives the flag 0 to every row that is not a pedestrian.
        table.refuse(
            (table.values[:, tables.CLASS] != 1) & (rows.scores != 0),
            tables.CLASS,
            "class {} is flagged to count, so these are not MOTChallenge's labels. Name the classes, from 1, one to a "
            f"line in {path.with_name('labels.txt')}. To score class 1 alone, give --rules MOT17.",
        )
    rows = replace(rows, classes=_categories(table, rules) - 1)
    finite = np.isfinite(rows.boxes).all(axis=1)
    if not finite.all():
        line = table.line_numbers[int(finite.argmin())]
        logger.warning(f"{path}: skipped {(~finite).sum()} boxes that are not finite, the first on line {line}.")
    tables.refuse_repeated_ids(table, rows, _is_of_scored_class(rows, rules) & finite & (rows.scores != 0))
    return sort_labels(rows, _visibility(table, rules), rules)


def sort_labels(rows: Rows, visibility: np.ndarray, rules: Rules) -> Labels:
    """From rows in any order, whose scores are their flags, and whose classes are their categories less 1."""
    categories, finite = rows.classes + 1, np.isfinite(rows.boxes).all(axis=1)
    distractors, regions = np.isin(categories, rules.distractors), np.isin(categories, rules.regions) & finite
    of_scored_class = _is_of_scored_class(rows, rules)
    objects = of_scored_class & finite & (rows.scores != 0)
    objects[objects] = ~inside_regions(rows[objects], rows[regions])
    unscored = (of_scored_class & ~objects) | np.isin(categories, rules.crowds)
    background = ~(objects | distractors | regions | unscored)
    rows = replace(rows, scores=np.ones(len(rows)))
    in_order = np.flatnonzero(finite)[np.argsort(rows.frames[finite], kind="stable")]

    def chosen(mask: np.ndarray) -> np.ndarray:
        return in_order[mask[in_order]]

    return Labels(
        objects=rows[chosen(objects)],
        distractors=rows[chosen(distractors)],
        regions=rows[chosen(regions)],
        unscored=rows[chosen(unscored)],
        background=rows[chosen(background)],
        visibility=visibility[chosen(objects)],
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


def _is_of_scored_class(rows: Rows, rules: Rules) -> np.ndarray:
    return np.ones(len(rows), bool) if rules.scored is None else np.isin(rows.classes + 1, rules.scored)


def _mot_rows(table: Table, length: int | None) -> Rows:
    return replace(tables.rows_of(table, length), ids=tables.identities(table))


def _cvat_rows(table: Table, length: int | None, image_numbers: list[int] | None) -> Rows:
    stated = table.values[:, tables.FRAME]
    names = np.array(image_numbers or [], float)  # as the table has them, for numbers too long to be exact
    are_positions = stated.min(initial=1) >= 1 and stated.max(initial=1) <= len(names)
    if len(names) and (np.isin(stated, names).all() or not are_positions):
        table.refuse(~np.isin(stated, names), tables.FRAME, "frame {} has no image of that name.")
        order = np.argsort(names)
        frames = order[names[order].searchsorted(stated)] + 1
        rows = tables.rows_of(replace(table, values=np.c_[frames, table.values[:, 1:]]), None)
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
