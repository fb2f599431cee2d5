"""The paper's Tables 1 to 3 as Markdown, and its Figure 7, from whichever runs are finished."""

from collections.abc import Callable, Mapping
from collections.abc import Sequence as Many
from dataclasses import replace
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from tabulate import tabulate

from utopia.datasets.videos import open_videos
from utopia.evaluation.scoring import score
from utopia.formats.atomic import atomic_path
from utopia.formats.sequences import Sequence, file_for
from utopia.formats.tables import read_detections, read_results
from utopia.rows import Rows
from utopia.study.baselines import bytetrack, errors_at
from utopia.study.runs import CONTROLLED, PAPER_ARMS, Study

RATES, COUNTS = ("HOTA", "MOTA", "IDF1", "AP50", "mAP"), ("MT", "ML", "IDSW")
THRESHOLDS = (0.1, 0.2, 0.3, 0.4)
CURVES = {"aug": THRESHOLDS, "oca": THRESHOLDS, "entropy": (0.5,)}
Scores = Mapping[str, float]


def _cell(runs: Many[Scores], name: str) -> str:
    values, digits = [run[name] for run in runs if name in run], int(name not in COUNTS)
    spread = f" ± {np.std(values, ddof=1):.{digits}f}" if len(values) > 1 else ""
    return f"{np.mean(values):.{digits}f}{spread}" if values else ""


def table_of(rows: Mapping[str, Many[Scores]], columns: Many[str] = (*RATES, *COUNTS)) -> str:
    """Each row is the mean and standard deviation over its runs."""
    cells = [
        [name.replace("|", r"\|"), len(runs), *(_cell(runs, column) for column in columns)]
        for name, runs in rows.items()
        if runs
    ]
    return tabulate(cells, ["", "runs", *columns], "github", disable_numparse=True) if cells else "Not run yet."


def gap_table(study: Study, seeds: Many[int]) -> str:
    """Each share is that of the means over the seeds for which all three runs are finished."""
    cells = []
    for arms in CONTROLLED:
        finished = [runs for seed in seeds if all(runs := [study.scores(arm, seed) or {} for arm in arms])]
        if finished:
            low, own, high = np.mean([[[run[name] for name in RATES] for run in runs] for runs in finished], axis=0)
            shares = [
                f"{100 * gain / gap:.0f}" if gap > 0 else "no gap"
                for gain, gap in zip(own - low, high - low, strict=True)
            ]
            cells.append([f"{arms[1]}, from {arms[0]} to {arms[2]}", len(finished), *shares])
    return tabulate(cells, ["", "runs", *RATES], "github", disable_numparse=True) if cells else "Not run yet."


def _plot(path: Path, errors: Mapping[str, Mapping[float, np.ndarray]]) -> None:
    figure = Figure(figsize=(5.5, 4), layout="constrained")
    axes = figure.subplots()
    for run, by_threshold in errors.items():
        points = {threshold: runs.mean(axis=0) for threshold, runs in by_threshold.items()}
        axes.plot(*np.transpose([*points.values()]), "o-", label=run)
        for threshold, point in points.items():
            axes.annotate(str(threshold), point, xytext=(4, 4), textcoords="offset points", fontsize=8)
    axes.set(xlabel="false positives, % of labelled boxes", ylabel="false negatives, % of labelled boxes")
    axes.legend()
    with atomic_path(path) as partial:
        figure.savefig(partial, dpi=110)


def write_report(study: Study, seeds: Many[int], other_results: Mapping[str, Path]) -> Path:
    """Write ``report.md`` and ``thresholds.png``. ``other_results`` maps a tracker's name to its folder of files."""
    config = study.config("aug", seeds[0])
    rules, classes = config.test_evaluator.get("rules"), tuple(config.model.classes)
    sequences = [replace(each, chosen_classes=classes) for each in open_videos(config.test_dataloader.videos)]

    def read(folder: Path, reader: Callable[[Path], Rows]) -> dict[Sequence, Rows]:
        return {sequence: reader(file_for(sequence, folder)) for sequence in sequences}

    def scores(run: str) -> list[Scores]:
        return [found for seed in seeds if (found := study.scores(run, seed))]

    def detections(run: str) -> list[dict[Sequence, Rows]]:
        finished = [seed for seed in seeds if study.scores(run, seed)]
        return [read(study.run_folder(run, seed) / "detections", read_detections) for seed in finished]

    under_bytetrack = [{each: bytetrack(each, rows) for each, rows in found.items()} for found in detections("source")]
    trackers = {
        "ByteTrack on the source-only detector": [score(tracks, rules)["combined"] for tracks in under_bytetrack],
        **{name: [score(read(folder, read_results), rules)["combined"]] for name, folder in other_results.items()},
        "UTOPIA (oca_opa)": scores("oca_opa"),
        "UTOPIA with labelled boxes (sup_opa)": scores("sup_opa"),
    }
    errors = {
        run: {threshold: np.array([errors_at(each, threshold, rules) for each in found]) for threshold in thresholds}
        for run, thresholds in CURVES.items()
        if (found := detections(run))
    }
    error_rows = {
        f"{run}, from score {threshold}": [{"FP %": extra, "FN %": missed} for extra, missed in runs]
        for run, by_threshold in errors.items()
        for threshold, runs in by_threshold.items()
    }
    sections = {
        "Table 1: views": table_of({"all views": scores("all_views"), "the scenario's views": scores("oca_opa")}),
        "Table 2: arms": table_of({arm: scores(arm) for arm in PAPER_ARMS}),
        "The recommended arm and its controls": table_of({arm: scores(arm) for arm in CONTROLLED[1]}),
        "The share of the gap between its controls that an arm closes, in percent": gap_table(study, seeds),
        "Table 3: other trackers": table_of(trackers, (*RATES[:3], *COUNTS)),
        "Figure 7: false positives against false negatives": table_of(error_rows, ("FP %", "FN %"))
        + "\n\n![The same, as a plot](thresholds.png)" * bool(errors),
    }
    if errors:
        _plot(study.folder / "thresholds.png", errors)
    text = f"# {study.folder.name}\n" + "".join(f"\n## {title}\n\n{body}\n" for title, body in sections.items())
    with atomic_path(study.folder / "report.md") as partial:
        partial.write_text(text, encoding="utf-8")
    return study.folder / "report.md"
