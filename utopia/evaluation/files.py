"""Scoring result files against a folder of labels."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from utopia.errors import UtopiaError
from utopia.evaluation.scoring import score
from utopia.formats import tables
from utopia.formats.rules import CVAT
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
) -> dict[str, Any]:
    """Score one sequence and one file, or a folder of each. Returns what `scoring.score` does.

    Args:
        frames: the first and last frame to score; None for a sequence's own.
        half: "first" or "second", to score that half of each sequence.
        classes: the classes that the results' column 8 counts through. The labels' own by default.
        names: the sequences to score. All by default.
    """
    if labels.is_file() and labels.parent.name != "annotations":  # VisDrone's labels are lone files
        raise UtopiaError(f"{labels} is a file. Give the labels' sequence folder, which holds gt/gt.txt.")
    sequences = find_sequences(labels, names)
    if not results.exists():
        raise UtopiaError(f"{results} does not exist. Give a result file, or a folder of <sequence>.txt files.")
    if len(sequences) > 1 and not results.is_dir():
        raise UtopiaError(f"{labels} holds {len(sequences)} sequences, so give a folder of <sequence>.txt files.")
    files = [file_for(sequence, results) if results.is_dir() else results for sequence in sequences]

    pairs: list[tuple[Sequence, Rows]] = []
    unclassed = []
    for sequence, file in zip(sequences, files, strict=True):
        table = tables.read_box_table(file)
        rows = tables.results_of(table, sequence.length)
        if sequence.length is None:  # the video may go on after its last label
            sequence = sequence.cut(None, int(rows.frames.max(initial=sequence.last)))
        sequence = (sequence.half(half) if half else sequence).cut(*frames)
        pairs.append((sequence.with_rules(rules) if rules else sequence, rows))
        if len(rows):
            unclassed.append(not tables.has_classes(table))
    if classes is None and unclassed and all(unclassed):
        classes = _the_one_class([sequence for sequence, _ in pairs])
    return score([(sequence.with_classes(classes) if classes else sequence, rows) for sequence, rows in pairs])


def _the_one_class(sequences: list[Sequence]) -> list[str] | None:
    """What results with no class column track: pedestrians, or the only class that a CVAT export has labels of."""
    if all(sequence.rules != CVAT for sequence in sequences):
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
