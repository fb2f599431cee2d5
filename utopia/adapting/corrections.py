"""Frames that the user corrected in CVAT."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from utopia.errors import UtopiaError
from utopia.formats.labelled_video import Sequence
from utopia.formats.rules import CVAT
from utopia.geometry import is_proper
from utopia.rows import Rows

LABEL_FILE = "gt/gt.txt"
MOST_CORRECTED_FRAMES = 300


def correction_files(folder: Path, sequences: list[Sequence]) -> list[Path | None]:
    """Each video's label file, if it has one: in ``folder`` itself, or for several videos in a folder of its name."""
    if folder.is_file():
        raise UtopiaError(
            f"{folder} is a file. Give --labels the folder that holds {LABEL_FILE}; unzip an export first."
        )
    if len(sequences) == 1 and (folder / LABEL_FILE).is_file():
        return [folder / LABEL_FILE]
    files = [folder / sequence.name / LABEL_FILE for sequence in sequences]
    if not any(file.is_file() for file in files):
        expected = folder / LABEL_FILE if len(sequences) == 1 else files[0]
        raise UtopiaError(f"There are no labels in {folder}: expected {expected}, as CVAT exports it in MOT 1.1.")
    return [file if file.is_file() else None for file in files]


def read_corrections(file: Path | None, sequence: Sequence, classes: tuple[str, ...]) -> tuple[list[int], Rows, Rows]:
    """The numbers of the corrected frames, which are those with a box, then their objects and their ignored boxes."""
    if file is None:
        return [], Rows.empty(), Rows.empty()
    labels = replace(sequence, rules=CVAT, label_file=file).with_classes(classes).labels()
    objects = labels.objects[is_proper(labels.objects.boxes)]
    if not len(objects):
        raise UtopiaError(f"{file} has no {', '.join(classes)} in frames {sequence.first} to {sequence.last}.")
    numbers = np.unique(Rows.concatenate(labels.parts).frames)
    chosen = np.linspace(0, len(numbers) - 1, min(len(numbers), MOST_CORRECTED_FRAMES)).round().astype(int)
    return numbers[chosen].tolist(), objects, replace(labels.ignored, classes=np.zeros_like(labels.ignored.classes))
