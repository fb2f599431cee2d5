"""Scoring result files against a folder of labels."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from utopia.errors import UtopiaError
from utopia.evaluation.class_order import by_names, refuse_misfit, renamed
from utopia.evaluation.scoring import score
from utopia.formats import tables
from utopia.formats.coco import read_coco_results
from utopia.formats.sequences import Sequence, file_for, find_sequences
from utopia.rows import Rows


def score_files(
    labels: Path,
    results: Path,
    frames: tuple[int | None, int | None] = (None, None),
    half: str | None = None,
    rules: str | None = None,
    classes: Iterable[str] | None = None,
    names: Iterable[str] | None = None,
    columns: str | None = None,
) -> dict[str, Any]:
    """Score one sequence and one file, or a folder of each. Returns what `scoring.score` does.

    Args:
        frames: the first and last frame to score; None for a sequence's own.
        half: "first" or "second", to score that half of each sequence.
        classes: the classes that the results' column 8 counts through. By default, those that the results
            name, or else the labels' own.
        names: the sequences to score. All by default.
        columns: the results' columns, in place of a header.
    """
    if labels.suffix.lower() == ".txt" and labels.parent.name != "annotations":  # VisDrone's labels are lone files
        raise UtopiaError(f"{labels} is a file. Give the labels' sequence folder, which holds gt/gt.txt.")
    sequences = [each.with_rules(rules) if rules else each for each in find_sequences(labels, names)]
    if not results.exists():
        raise UtopiaError(f"{results} does not exist. Give a result file, or a folder of <sequence>.txt files.")
    if results.suffix.lower() == ".json":
        pairs = _read_json(results, sequences, classes)
    elif len(sequences) > 1 and not results.is_dir():
        raise UtopiaError(f"{labels} holds {len(sequences)} sequences, so give a folder of <sequence>.txt files.")
    else:
        pairs = _read_text(results, sequences, list(classes) if classes else None, columns)

    def part(sequence: Sequence, rows: Rows) -> Sequence:
        if sequence.length is None:  # the video may go on after its last label
            sequence = sequence.cut(None, int(rows.frames.max(initial=sequence.last)))
        return (sequence.half(half) if half else sequence).cut(*frames)

    return score([(part(sequence, rows), rows) for sequence, rows in pairs])


def _read_json(results: Path, sequences: list[Sequence], classes: Iterable[str] | None) -> list[tuple[Sequence, Rows]]:
    """COCO's results name their classes by the labels' own ids, so `classes` only chooses among them."""
    found = read_coco_results(results, {each.name: each.listed for each in sequences})
    if not classes:
        return [(sequence, found[sequence.name]) for sequence in sequences]
    chosen = [sequence.with_classes(classes) for sequence in sequences]
    return [(each, renamed(found[each.name], sequences[0].class_names, each.class_names)) for each in chosen]


def _read_text(
    results: Path, sequences: list[Sequence], classes: list[str] | None, columns: str | None
) -> list[tuple[Sequence, Rows]]:
    files = [file_for(sequence, results) if results.is_dir() else results for sequence in sequences]
    named: dict[Sequence, tuple[Sequence, Rows]] = {}
    numbered: dict[Sequence, Rows] = {}
    has_classes = False
    for sequence, file in zip(sequences, files, strict=True):
        table = tables.read_box_table(file, sequence.stated_size, columns, classes)
        rows = tables.results_of(table, sequence.length)
        own = None if classes else table.words or tables.recorded_class_names(file)
        if tables.has_classes(table):
            known = classes or own or sequence.class_names
            advice = "Name the file's classes with --classes, or track only those."
            cause = f"class {{}} is beyond the {len(known)} that are named: {', '.join(known[:20])}. {advice}"
            table.refuse(table.values[:, tables.CLASS] > len(known), tables.CLASS, cause)
        if classes:
            named[sequence] = sequence.with_classes(classes), rows
        elif own and (pair := by_names(file, sequence, rows, own)):
            named[sequence] = pair
        else:
            numbered[sequence], has_classes = rows, has_classes or tables.has_classes(table)
    if any(numbered.values()):
        only = None if has_classes else _the_one_class(list(numbered))
        if has_classes or only == ["pedestrian"] == list(sequences[0].class_names[:1]):
            refuse_misfit(results, list(numbered.items()))
        named |= {each: (each.with_classes(only), rows) for each, rows in numbered.items() if only}
    return [named.get(sequence) or (sequence, numbered[sequence]) for sequence in sequences]


def _the_one_class(sequences: list[Sequence]) -> list[str] | None:
    """What results with no class column track: pedestrians, or the only one of the labels' own classes with boxes."""
    if all(sequence.rules.class_names for sequence in sequences):
        return ["pedestrian"]
    labelled = {
        sequence.class_names[index] for sequence in sequences for index in np.unique(sequence.labels().objects.classes)
    }
    if len(labelled) > 1:
        raise UtopiaError(
            f"The results give no class in column 8, but the labels have several: {', '.join(sorted(labelled))}. "
            "Name the one that was tracked with --classes."
        )
    return list(labelled) or None
