"""`utopia draw`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from utopia.cli.options import Columns, output_path, parse_frames, parse_names
from utopia.errors import FramesLost
from utopia.formats.rules import MOTSYNTH_FRAME_OFFSET


def draw(
    source: Annotated[Path, Argument(metavar="SOURCE", help="A video, a folder of frames or a sequence folder.")],
    out: Annotated[Path, Option(metavar="VIDEO", parser=output_path, help="The video to write.")],
    tracks: Annotated[Path | None, Option(metavar="FILE", help="A result file, drawn in place of the labels.")] = None,
    classes: Annotated[str | None, Option(metavar="NAME,...", help="Names for the classes of --tracks.")] = None,
    frames: Annotated[str | None, Option(metavar="FIRST:LAST", help="From 1, with both ends included.")] = None,
    frame_offset: Annotated[
        int, Option(metavar="N", help="For MOTSynth: label frame n is the image numbered n - N.")
    ] = MOTSYNTH_FRAME_OFFSET,
    columns: Columns = None,
    name: Annotated[str | None, Option("--sequence", metavar="NAME", help="Which, if SOURCE holds several.")] = None,
) -> None:
    """Draw a sequence's labels, or any tracker's results, on its frames."""
    from rich.console import Console
    from rich.progress import track

    from utopia.formats.drawing import draw_tracks
    from utopia.formats.outputs import VIDEO, check_output
    from utopia.formats.sequences import find_sequences, open_sequence
    from utopia.formats.tables import read_class_names, read_results
    from utopia.formats.video import VideoWriter

    sequence = (
        find_sequences(source, [name], None, frame_offset)[0] if name else open_sequence(source, None, frame_offset)
    )
    sequence = sequence.cut(*parse_frames(frames))
    out = out / f"{sequence.name}.mp4" if out.is_dir() else out
    check_output(out, VIDEO, source, tracks)
    if tracks:
        names = parse_names(classes) or read_class_names(tracks, sequence.size, columns)
        rows = read_results(tracks, sequence.length, sequence.size, columns, names)
    else:
        rows, names = sequence.labels().objects, sequence.class_names
    pictures, lost = sequence.timed_frames(), None
    with VideoWriter(out, sequence.fps) as video:
        try:
            for frame in track(pictures, "Drawing", len(sequence.numbers), console=Console(stderr=True)):
                video.write(draw_tracks(frame.image, rows.at(frame.number), names), frame.time)
        except FramesLost as error:
            lost = error
    print(f"Wrote {out}.")
    if lost:
        raise lost
