"""The picture of the counts: a panel for each region, with `in` above the axis and `out` below."""

import math
import warnings
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import FuncFormatter, MaxNLocator

from utopia.counting.counts import Counts
from utopia.formats.atomic import atomic_path

MAKER = "utopia count"  # in the file's tags, by which a later run knows that it may replace it
MOST_PANELS, MOST_CLASSES = 24, 10
MOST_LABELLED_PERIODS = 16


def write_plot(path: Path, counts: Counts) -> None:
    """A PNG. Of more regions or classes than fit, it shows the busiest."""
    traffic = counts.inward + counts.outward
    regions = np.sort(np.argsort(-traffic.sum(axis=(1, 2)), kind="stable")[:MOST_PANELS])
    names, inward, outward = _main_classes(counts)
    columns = 1 if len(regions) <= 3 else 2 if len(regions) <= 12 else 3
    rows = math.ceil(len(regions) / columns)
    # Users' names are not mathematics, and a letter that the font lacks is still right in the table.
    with matplotlib.rc_context({"text.parse_math": False}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        figure = Figure((4 + 4 * columns, 0.6 + 2.6 * rows), layout="constrained")
        for place, region in enumerate(regions, 1):
            axes = figure.add_subplot(rows, columns, place)
            for sign, values in ((1, inward[region]), (-1, outward[region])):
                if len(counts.edges) == 2:
                    _draw_classes(axes, sign * values[:, 0], names)
                else:
                    _draw_periods(axes, sign * values, counts.edges)
            title = _short(list(counts.events)[region])
            _finish(axes, f"{title}: {inward[region].sum():,} in, {outward[region].sum():,} out")
        if len(counts.edges) > 2 and names:
            swatches = [Patch(color=f"C{index}") for index in range(len(names))]
            figure.legend(swatches, names, loc="outside lower center", ncols=min(len(names), 5), frameon=False)
        if len(regions) < len(counts.events):
            figure.suptitle(f"The {len(regions)} busiest of {len(counts.events)} regions")
        with atomic_path(path) as partial:
            figure.savefig(partial, format="png", dpi=110, metadata={"Software": MAKER})


def _main_classes(counts: Counts) -> tuple[list[str], np.ndarray, np.ndarray]:
    """Names and (R, C, P) counts in and out, from the commonest class down, with the rarest ones summed."""
    order = np.argsort(-(counts.inward + counts.outward).sum(axis=(0, 2)), kind="stable")
    names = [_short(counts.class_names[index]) for index in order]
    inward, outward = counts.inward[:, order], counts.outward[:, order]
    if len(names) <= MOST_CLASSES:
        return names, inward, outward
    inward, outward = (np.add.reduceat(values, np.arange(MOST_CLASSES), axis=1) for values in (inward, outward))
    return [*names[: MOST_CLASSES - 1], "all others"], inward, outward


def _draw_classes(axes: Axes, heights: np.ndarray, names: list[str]) -> None:
    places = range(len(names))
    bars = axes.bar(places, heights, 0.6, color=[f"C{place}" for place in places] or None)
    axes.bar_label(bars, [f"{abs(height):,}" if height else "" for height in heights], padding=2, fontsize=8)
    axes.set_xticks(places, names, rotation=25 if len(names) > 5 else 0, ha="right" if len(names) > 5 else "center")
    axes.set_xlim(-1, len(names))


def _draw_periods(axes: Axes, heights: np.ndarray, edges: np.ndarray) -> None:
    """(C, P) heights, stacked by class."""
    for index, top in enumerate(heights.cumsum(axis=0)):
        bottom = top - heights[index]
        axes.fill_between(edges, np.r_[bottom, bottom[-1]], np.r_[top, top[-1]], step="post", color=f"C{index}", lw=0)
    if len(edges) <= MOST_LABELLED_PERIODS + 1:
        for edge, following, total in zip(edges, edges[1:], heights.sum(axis=0), strict=False):
            axes.axvline(edge, color="white", linewidth=2)
            if total:
                place, offset = ((edge + following) / 2, total), (0, 7 * np.sign(total))
                axes.annotate(f"{abs(total):,}", place, offset, textcoords="offset points", ha="center", va="center")
    axes.set_xticks(edges[: -1 : math.ceil((len(edges) - 1) / 8)])
    axes.xaxis.set_major_formatter(FuncFormatter(lambda seconds, _: _clock(seconds)))
    axes.set_xlim(edges[0], edges[-1])
    axes.set_xlabel("time from the first frame")


def _finish(axes: Axes, title: str) -> None:
    reach = 1.25 * max(1, *np.abs(np.nan_to_num(axes.dataLim.intervaly, posinf=0, neginf=0)))
    axes.set_ylim(-reach, reach)
    axes.axhline(0, color="black", linewidth=0.8)
    axes.yaxis.set_major_locator(MaxNLocator(6, integer=True, symmetric=True))
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{abs(value):,.0f}"))
    axes.set_ylabel("← out      in →")
    axes.set_title(title, loc="left")
    axes.spines[["top", "right"]].set_visible(False)


def _clock(seconds: float) -> str:
    minutes, rest = divmod(round(seconds, 3), 60)
    return f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{'0' * bool(rest < 10)}{rest:g}"


def _short(name: str) -> str:
    return name if len(name) <= 30 else f"{name[:29]}…"
