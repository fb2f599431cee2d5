"""`utopia count`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from utopia.cli.options import output_path


def count(
    table: Annotated[Path, Argument(metavar="TABLE", help="What `utopia track --table` wrote.")],
    regions: Annotated[Path, Option(metavar="FILE.json", help="The lines and zones, as `utopia label` draws them.")],
    out: Annotated[
        Path, Option(metavar="FILE.csv", parser=output_path, help="The counts, for each region, class and period.")
    ],
    every: Annotated[
        float | None, Option(metavar="SECONDS", help="The length of a period, such as 900. [default: the whole table]")
    ] = None,
    plot: Annotated[
        Path | None, Option(metavar="FILE.png", help="The plot of the counts. [default: beside --out]")
    ] = None,
    events: Annotated[
        Path | None, Option(metavar="FILE.csv", help="Also list each crossing of a line and each stay in a zone.")
    ] = None,
) -> None:
    """Count what crosses lines, and what enters and leaves zones."""
    from utopia.counting.count_table import count_table
    from utopia.formats.atomic import is_stream

    for line in count_table(table, regions, out, every, plot, events):
        print(line, file=sys.stderr if any(path and is_stream(path) for path in (out, plot, events)) else sys.stdout)
