"""What `utopia count` does: from the table and the regions to the counts, their plot and the list of events."""

from pathlib import Path

from PIL import Image

from utopia.counting.counts import COLUMNS, EVENT_COLUMNS, count
from utopia.counting.plot import MAKER, write_plot
from utopia.counting.regions import read_regions
from utopia.errors import UtopiaError
from utopia.formats.atomic import is_stream
from utopia.formats.outputs import Kind, check_output, csv_kind
from utopia.formats.spreadsheet import write_csv
from utopia.formats.track_table import read_track_table


def count_table(
    table: Path,
    regions: Path,
    out: Path,
    every: float | None = None,
    plot: Path | None = None,
    events: Path | None = None,
) -> list[str]:
    """Write the files, and return lines that sum them up. The plot goes beside `out` unless it has its own path."""
    out = out / "counts.csv" if out.is_dir() else out
    plot = plot or (None if is_stream(out) else out.with_suffix(".png"))
    kinds = csv_kind(",".join(COLUMNS)), Kind("plot", _is_our_plot, (".png",)), csv_kind(",".join(EVENT_COLUMNS))
    outputs = [(path, kind) for path, kind in zip((out, plot, events), kinds, strict=True) if path]
    for path, kind in outputs:
        check_output(path, kind, table, regions)
    if len({path.resolve() for path, _ in outputs}) < len(outputs):
        raise UtopiaError("Two outputs have one path. Give --out, --plot and --events each their own.")
    drawn = read_regions(regions)
    if not (drawn.lines or drawn.zones):
        raise UtopiaError(f"{regions} has no line and no zone to count at. Draw one with `utopia label`.")

    counts = count(read_track_table(table), drawn, every)
    names = [*counts.events, *counts.class_names]
    write_csv(out, COLUMNS, counts.rows(), names)
    if events:
        write_csv(events, EVENT_COLUMNS, counts.event_rows(), names)
    if plot:
        write_plot(plot, counts)
    totals = zip(counts.events, counts.inward.sum(axis=(1, 2)), counts.outward.sum(axis=(1, 2)), strict=True)
    lines = [f"{name}: {inward:,} in, {outward:,} out" for name, inward, outward in totals]
    return [*lines, f"Wrote {', '.join(str(path) for path, _ in outputs)}."]


def _is_our_plot(path: Path) -> bool:
    try:
        with Image.open(path, formats=["PNG"]) as image:
            return image.info.get("Software") == MAKER
    except (OSError, Image.DecompressionBombError):
        return False
