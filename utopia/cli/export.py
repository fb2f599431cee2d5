"""`utopia export` and `utopia submit`: tracks packed for other programs."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from utopia.cli.options import parse_names


def export(
    tracks: Annotated[Path, Argument(metavar="TRACKS", help="A result file.")],
    out: Annotated[Path, Option(metavar="PATH", help="A zip to upload to CVAT, or a new folder.")],
    classes: Annotated[str, Option(metavar="NAME,...", help="The CVAT task's labels, in column 8's order.")] = "person",
) -> None:
    """Write tracks in CVAT's MOT 1.1 layout, to correct them there."""
    from utopia.formats.atomic import refuse_overwriting
    from utopia.formats.export import write_cvat
    from utopia.formats.tables import read_results

    refuse_overwriting(out, tracks)
    write_cvat(out, read_results(tracks), parse_names(classes) or [])
    print(f"Wrote {out}.")


def submit(
    splits: Annotated[list[Path], Argument(metavar="SEQUENCES...", help="Folders of sequences, such as MOT17/test.")],
    results: Annotated[Path, Argument(metavar="RESULTS", help="A folder of <sequence>.txt.")],
    out: Annotated[Path, Option(metavar="ZIP", help="The zip to write.")],
) -> None:
    """Check results and zip them for the MOTChallenge or DanceTrack server."""
    from utopia.formats.sequences import find_sequences
    from utopia.formats.submission import write_submission

    write_submission(out, [sequence for split in splits for sequence in find_sequences(split)], results)
    print(f"Wrote {out}.")
