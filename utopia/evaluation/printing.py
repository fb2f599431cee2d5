"""Scores as text."""

from typing import Any

from tabulate import tabulate

_RATES = ("HOTA", "DetA", "AssA", "MOTA", "IDF1", "TrackAP50", "TrackmAP", "AP50", "mAP")
_COUNTS = ("MT", "ML", "IDSW", "FP", "FN")


def format_scores(scores: dict[str, Any]) -> str:
    """The output of `scoring.score` as its rules and a table: each sequence, each class, then all combined."""
    rates = [name for name in _RATES if name in scores["combined"]]
    classes = [(f"class {name}", values) for name, values in scores.get("classes", {}).items()]
    rows = [
        [name, *(f"{values[rate]:.3f}" for rate in rates), *(values[total] for total in _COUNTS)]
        for name, values in [*scores["sequences"].items(), *classes, ("combined", scores["combined"])]
    ]
    alignment = ["left"] + ["right"] * (len(rates) + len(_COUNTS))
    # Number parsing would turn MOTSynth's sequence "007" into 7.
    table = tabulate(rows, ["sequence", *rates, *_COUNTS], disable_numparse=True, colalign=alignment)
    return f"Rules: {scores['rules']}\n{table}"
