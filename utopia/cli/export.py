"""`utopia export` and `utopia submit`: tracks packed for other programs."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from utopia.cli.options import Columns, output_path, parse_names


def export(
    tracks: Annotated[Path, Argument(metavar="TRACKS", help="A result file.")],
    out: Annotated[Path, Option(metavar="PATH", help="A zip to upload to CVAT, or a new folder.")],
    classes: Annotated[
        str | None,
        Option(
            metavar="NAME,...", help="The CVAT task's labels, in column 8's order. [default: the tracks', or person]"
        ),
    ] = None,
    columns: Columns = None,
) -> None:
    """Write tracks in CVAT's MOT 1.1 layout, to correct them there."""
    from utopia.formats.export import write_cvat
    from utopia.formats.outputs import CVAT_UPLOAD, check_output
    from utopia.formats.tables import read_class_names, read_results

    check_output(out, CVAT_UPLOAD, tracks)
    names = parse_names(classes) or read_class_names(tracks, columns=columns) or ["person"]
    write_cvat(out, read_results(tracks, columns=columns, class_names=names), names)
    print(f"Wrote {out}.")


def submit(
    splits: Annotated[list[Path], Argument(metavar="SEQUENCES...", help="Folders of sequences, such as MOT17/test.")],
    results: Annotated[Path, Argument(metavar="RESULTS", help="A folder of <sequence>.txt.")],
    out: Annotated[Path, Option(metavar="ZIP", parser=output_path, help="The zip to write.")],
    columns: Columns = None,
) -> None:
    """Check results and zip them for the MOTChallenge or DanceTrack server."""
    from utopia.formats.outputs import ZIP, check_output
    from utopia.formats.sequences import find_sequences
    from utopia.formats.submission import write_submission

    out = out / "submission.zip" if out.is_dir() else out
    check_output(out, ZIP)
    write_submission(out, [sequence for split in splits for sequence in find_sequences(split)], results, columns)
    print(f"Wrote {out}.")
