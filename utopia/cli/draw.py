"""`utopia draw`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from utopia.cli.options import parse_frames, parse_names
from utopia.formats.rules import MOTSYNTH_FRAME_OFFSET


def draw(
    source: Annotated[Path, Argument(metavar="SOURCE", help="A video, a folder of frames or a sequence folder.")],
    out: Annotated[Path, Option(metavar="VIDEO", help="The video to write.")],
    tracks: Annotated[Path | None, Option(metavar="FILE", help="A result file, drawn in place of the labels.")] = None,
    classes: Annotated[str | None, Option(metavar="NAME,...", help="Names for the classes of --tracks.")] = None,
    frames: Annotated[str | None, Option(metavar="FIRST:LAST", help="From 1, with both ends included.")] = None,
    frame_offset: Annotated[
        int, Option(metavar="N", help="For MOTSynth: label frame n is the image numbered n - N.")
    ] = MOTSYNTH_FRAME_OFFSET,
) -> None:
    """Draw a sequence's labels, or any tracker's results, on its frames."""
    from rich.console import Console
    from rich.progress import track

    from utopia.formats.atomic import refuse_overwriting
    from utopia.formats.drawing import draw_tracks
    from utopia.formats.sequences import open_sequence
    from utopia.formats.tables import read_results
    from utopia.formats.video import VideoWriter

    refuse_overwriting(out, source, tracks)
    sequence = open_sequence(source, frame_offset=frame_offset).cut(*parse_frames(frames))
    rows = read_results(tracks, sequence.length) if tracks else sequence.labels().objects
    names = parse_names(classes) if tracks else sequence.class_names
    with VideoWriter(out, sequence.fps) as video:
        for frame in track(sequence.timed_frames(), "Drawing", len(sequence.numbers), console=Console(stderr=True)):
            video.write(draw_tracks(frame.image, rows.at(frame.number), names), frame.time)
    print(f"Wrote {out}.")
