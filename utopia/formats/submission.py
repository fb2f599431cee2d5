"""Zips for the MOTChallenge and DanceTrack servers."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from utopia.errors import UtopiaError
from utopia.formats.export import write_zip
from utopia.formats.rules import DANCETRACK, MOT17, MOT20
from utopia.formats.sequences import MOT17_DETECTORS, Sequence, file_for, video_name
from utopia.formats.tables import format_results, read_results


def write_submission(path: Path, sequences: list[Sequence], results: Path, columns: str | None = None) -> None:
    """Check each sequence's file in the folder `results`, and zip them all as that benchmark's server expects."""
    benchmarks = {sequence.rules for sequence in sequences}
    if len(benchmarks) > 1 or not benchmarks <= {MOT17, MOT20, DANCETRACK}:
        raise UtopiaError("A submission holds the sequences of one benchmark: MOT15, MOT17, MOT20 or DanceTrack.")
    if len({video_name(sequence.name) for sequence in sequences}) < len(sequences):
        raise UtopiaError("A sequence is given more than once. Name each folder of sequences once.")
    folder = "tracker/" if benchmarks == {DANCETRACK} else ""
    write_zip(
        path, ((folder + name, text) for sequence in sequences for name, text in _files(sequence, results, columns))
    )


def _files(sequence: Sequence, results: Path, columns: str | None) -> Iterator[tuple[str, str]]:
    """MOT17's server wants all three copies of a video. A copy with no file of its own gets another's."""
    video = video_name(sequence.name)
    names = [video] if video == sequence.name else [f"{video}-{detector}" for detector in MOT17_DETECTORS]
    for name in names:
        file = file_for(replace(sequence, name=name), results)
        rows = read_results(file, sequence.length, sequence.size, columns)
        if rows.classes.any():
            raise UtopiaError(f"{file} has several classes, but the benchmark scores people only. Track only those.")
        yield f"{name}.txt", "".join(format_results(rows))
