"""The one scorer: tracks, and optionally detections, against each sequence's labels."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from utopia.errors import UtopiaError
from utopia.evaluation import metrics
from utopia.evaluation.average_precision import Verdicts, average_precision, judge
from utopia.evaluation.preparation import drop_excused, pair_up
from utopia.formats.labelled_video import Sequence, refuse_repeated_names
from utopia.formats.labels import inside_regions
from utopia.geometry import is_proper
from utopia.rows import Rows

logger = logging.getLogger(__name__)

RowsBySequence = Mapping[Sequence, Rows] | Iterable[tuple[Sequence, Rows]]


@dataclass(frozen=True)
class _Part:
    """The counts for one class of one sequence."""

    sequence: str
    class_name: str
    rules: str
    counts: metrics.Counts
    has_boxes: bool
    verdicts: Verdicts | None


def score(
    results: RowsBySequence, rules: str | None = None, detections: RowsBySequence | None = None
) -> dict[str, Any]:
    """Score tracks. Rows outside a sequence's `first` to `last` are left out.

    Args:
        results: each sequence's tracks, with classes that index its `class_names`.
        rules: a data set's name, in place of the rules that each sequence's layout implies.
        detections: each sequence's detections, to add AP50 and mAP.

    Returns:
        Plain data, ready for JSON: "rules", "combined", "sequences" by name and, if there are several, the "classes"
        that have boxes. Each set of scores holds HOTA, DetA, AssA, LocA, MOTA, MOTP, MODA, IDF1, IDP, IDR, Recall and
        Precision in percent, and the counts MT, PT, ML, IDSW, Frag, TP, FP and FN.
    """
    pairs = list(results.items() if isinstance(results, Mapping) else results)
    if not pairs:
        raise UtopiaError("There are no sequences to score.")
    refuse_repeated_names(sequence for sequence, _ in pairs)
    detections = None if detections is None else dict(detections)

    parts: list[_Part] = []
    for sequence, tracks in pairs:
        found = None if detections is None else detections[sequence]
        parts += _score_sequence(sequence.with_rules(rules) if rules else sequence, tracks, found)
    scores = {
        "rules": ", ".join(dict.fromkeys(part.rules for part in parts)),
        "combined": _summarise(parts),
        "sequences": {name: _summarise(group) for name, group in _grouped(parts, "sequence").items()},
    }
    if len(classes := _grouped(parts, "class_name")) > 1:
        present = {part.class_name for part in parts if part.has_boxes}
        scores["classes"] = {name: _summarise(group) for name, group in classes.items() if name in present}
    return scores


def _score_sequence(sequence: Sequence, tracks: Rows, detections: Rows | None) -> Iterator[_Part]:
    labels = sequence.labels()
    if not len(labels.objects):
        logger.warning(f"{sequence.name} has no labelled objects in frames {sequence.first} to {sequence.last}.")
    tracks = drop_excused(_checked(tracks, sequence), labels)
    if detections is not None:
        detections = _checked(detections, sequence)
        detections = detections[~inside_regions(detections, labels.regions)]
        ignored = Rows.concatenate([labels.distractors, labels.unscored])
    for index, name in enumerate(sequence.class_names):
        if not sequence.chosen_classes and labels.rules.scored and index + 1 not in labels.rules.scored:
            continue
        objects = labels.objects[labels.objects.classes == index]
        paired = pair_up(objects, tracks[tracks.classes == index])
        verdicts = None if detections is None else judge(detections[detections.classes == index], objects, ignored)
        yield _Part(
            sequence.name, name, labels.rules.name, metrics.count(paired), paired["num_timesteps"] > 0, verdicts
        )


def _checked(rows: Rows, sequence: Sequence) -> Rows:
    """The rows in the sequence's range, with every box that is not a real one emptied so that it matches nothing."""
    rows, names = rows.between(sequence.first, sequence.last), sequence.class_names
    if (highest := rows.classes.max(initial=0) + 1) > len(names):
        raise UtopiaError(
            f"The results for {sequence.name} reach class {highest}, but its labels have {len(names)}: "
            f"{', '.join(names)}. Track those classes only, in that order."
        )
    proper = is_proper(rows.boxes)
    if not proper.all():
        logger.warning(f"{sequence.name}: {(~proper).sum()} boxes have no area or are not finite, so match nothing.")
    return replace(rows, boxes=np.where(proper[:, None], rows.boxes, 0).astype(np.float64))


def _grouped(parts: list[_Part], attribute: str) -> dict[str, list[_Part]]:
    groups: dict[str, list[_Part]] = {}
    for part in parts:
        groups.setdefault(getattr(part, attribute), []).append(part)
    return groups


def _summarise(parts: list[_Part]) -> dict[str, float]:
    summary = metrics.summarise([part.counts for part in parts])
    verdicts = [[part.verdicts for part in group if part.verdicts] for group in _grouped(parts, "class_name").values()]
    return summary | average_precision(verdicts) if any(verdicts) else summary
