"""`utopia eval`."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from utopia.cli.options import Columns, parse_frames, parse_names
from utopia.formats.rules import ALL_RULES

_RULES_HELP = f"{', '.join(rules.name for rules in ALL_RULES)}. By default they follow from the labels."


def evaluate(
    labels: Annotated[Path, Argument(metavar="LABELS", help="A sequence folder, a folder of them, or COCO JSON.")],
    results: Annotated[Path, Argument(metavar="RESULTS", help="A file, a folder of <sequence>.txt, or COCO JSON.")],
    frames: Annotated[str | None, Option(metavar="FIRST:LAST", help="From 1, with both ends included.")] = None,
    half: Annotated[str | None, Option(metavar="first|second", help="Score this half of each sequence.")] = None,
    rules: Annotated[str | None, Option(metavar="NAME", help=_RULES_HELP)] = None,
    classes: Annotated[str | None, Option(metavar="NAME,...", help="The classes tracked, in column 8's order.")] = None,
    sequences: Annotated[str | None, Option(metavar="NAME,...", help="Score only these sequences.")] = None,
    columns: Columns = None,
    as_json: Annotated[bool, Option("--json", help="Print one JSON object in place of the table.")] = False,
) -> None:
    """Score any tracker's results against labels."""
    from utopia.evaluation.files import score_files
    from utopia.evaluation.printing import format_scores

    scores = score_files(
        labels, results, parse_frames(frames), half, rules, parse_names(classes), parse_names(sequences), columns
    )
    print(json.dumps(scores, indent=2) if as_json else format_scores(scores))
