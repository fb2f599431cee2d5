"""The one scorer: tracks, and optionally detections, against each sequence's labels."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from utopia.errors import UtopiaError
from utopia.evaluation import metrics, tao
from utopia.evaluation.average_precision import Verdicts, average_precision, judge
from utopia.evaluation.preparation import drop_excused, pair_up
from utopia.formats.labelled_video import Sequence, refuse_repeated_names
from utopia.formats.labels import Labels, inside_regions
from utopia.formats.rules import TAO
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
    track_matches: tao.TrackMatches | None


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
        Precision in percent, and the counts MT, PT, ML, IDSW, Frag, TP, FP and FN. TAO adds TrackAP50 and TrackmAP.
    """
    pairs = list(results.items() if isinstance(results, Mapping) else results)
    if not pairs:
        raise UtopiaError("There are no sequences to score.")
    refuse_repeated_names(sequence for sequence, _ in pairs)
    detections = None if detections is None else dict(detections)

    parts: list[_Part] = []
    class_names: dict[str, None] = {}
    for sequence, tracks in pairs:
        found = None if detections is None else detections[sequence]
        sequence = sequence.with_rules(rules) if rules else sequence
        parts += _score_sequence(sequence, tracks, found)
        names = sequence.class_names
        class_names |= dict.fromkeys(names[index] for index in _scored_classes(sequence))
    parts = _without_unlabelled_classes(parts)
    scores = {
        "rules": ", ".join(dict.fromkeys(part.rules for part in parts)),
        "combined": _summarise(parts),
        "sequences": {name: _summarise(group) for name, group in _grouped(parts, "sequence").items()},
    }
    if len(class_names) > 1:
        classes, present = _grouped(parts, "class_name"), {part.class_name for part in parts if part.has_boxes}
        scores["classes"] = {name: _summarise(classes[name]) for name in class_names if name in present}
    return scores


def _score_sequence(sequence: Sequence, tracks: Rows, detections: Rows | None) -> Iterator[_Part]:
    if not sequence.has_identities:
        raise UtopiaError(
            f"The labels of {sequence.name} in {sequence.label_file} have no identities to score tracks by."
        )
    labels = sequence.labels()
    is_tao = labels.rules == TAO
    if not len(labels.objects):
        logger.warning(f"{sequence.name} has no labelled objects in frames {sequence.first} to {sequence.last}.")
    tracks = drop_excused(_checked(tracks, sequence, labels), labels)
    if detections is not None:
        detections = _checked(detections, sequence, labels)
        detections = detections[~inside_regions(detections, labels.regions)]
        ignored = Rows.concatenate([labels.distractors, labels.unscored])
    # A class without boxes changes no score, and TAO has a thousand.
    present = {index for rows in (labels.objects, tracks, detections) if rows for index in np.unique(rows.classes)}
    present &= tao.checked_classes(labels) if is_tao else present
    scored = _scored_classes(sequence)
    if not (indices := [index for index in scored if index in present]):
        indices, tracks, detections = scored[:1], tracks[:0], detections and detections[:0]
    for index in indices:
        objects, own = labels.objects[labels.objects.classes == index], tracks[tracks.classes == index]
        paired = pair_up(objects, tao.drop_unjudged(own, objects, labels, index) if is_tao else own)
        verdicts = None if detections is None else judge(detections[detections.classes == index], objects, ignored)
        yield _Part(
            sequence.name,
            sequence.class_names[index],
            labels.rules.name,
            metrics.count(paired),
            paired["num_timesteps"] > 0,
            tao.excuse_misses(verdicts) if verdicts and index in labels.incomplete else verdicts,
            tao.match_tracks(labels.objects, tracks, labels, index) if is_tao else None,
        )


def _scored_classes(sequence: Sequence) -> list[int]:
    scored = None if sequence.chosen_classes else sequence.rules.scored
    return [index for index in range(len(sequence.class_names)) if scored is None or index + 1 in scored]


def _without_unlabelled_classes(parts: list[_Part]) -> list[_Part]:
    """TAO scores only the classes that some video has labels of."""
    labelled = {part.class_name for part in parts if part.counts["CLR_TP"] + part.counts["CLR_FN"]}
    nothing = metrics.count(pair_up(Rows.empty(), Rows.empty()))
    return [
        part
        if part.rules != TAO.name or part.class_name in labelled
        else replace(part, counts=nothing, has_boxes=False)
        for part in parts
    ]


def _checked(rows: Rows, sequence: Sequence, labels: Labels) -> Rows:
    """The rows in labelled frames, with every box that is not a real one emptied so that it matches nothing."""
    rows, names = rows.between(sequence.first, sequence.last), sequence.class_names
    if (highest := rows.classes.max(initial=0) + 1) > len(names):
        raise UtopiaError(
            f"The results for {sequence.name} reach class {highest}, but its labels have {len(names)}: "
            f"{', '.join(names)}. Track those classes only, in that order."
        )
    rows = rows if labels.frames is None else rows[np.isin(rows.frames, labels.frames)]
    rows = tao.best_of_each_frame(rows) if labels.rules == TAO else rows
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
    classes = _grouped(parts, "class_name").values()
    if any(matches := [[part.track_matches for part in group if part.track_matches] for group in classes]):
        summary |= tao.track_average_precision(matches)
    verdicts = [[part.verdicts for part in group if part.verdicts] for group in classes]
    return summary | average_precision(verdicts) if any(verdicts) else summary
