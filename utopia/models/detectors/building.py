"""Build an mmdet detector from its config, or refuse the part that cannot work here by name."""

import copy
from collections.abc import Mapping
from typing import Any

from mmdet.models.detectors import SingleStageDetector, TwoStageDetector
from mmdet.registry import MODELS

from utopia.errors import UtopiaError

NEED_MASKS = ("mask_head", "semantic_head")


def with_classes(detector: dict[str, Any], classes: int) -> dict[str, Any]:
    """A copy of a detector's config in which each box head has so many classes."""
    detector = copy.deepcopy(detector)
    heads = (detector.get("roi_head") or detector).get("bbox_head") or []
    for head in heads if isinstance(heads, list | tuple) else [heads]:
        head["num_classes"] = classes
    return detector


def _excuse_doubt(section: Any) -> None:
    """Give a two-stage detector's usual assigners the ignored boxes, which by default they pass over."""
    if isinstance(section, dict):
        if section.get("type") == "MaxIoUAssigner" and section.get("ignore_iof_thr", -1) <= 0:
            section["type"] = "DoubtAssigner"
        section = list(section.values())
    for each in section if isinstance(section, list | tuple) else ():
        _excuse_doubt(each)


def build_detector(config: Mapping[str, Any]) -> Any:
    settings: Any = copy.deepcopy(config)
    name, parts = settings.get("type"), {**settings, **(settings.get("roi_head") or {})}
    if part := next((part for part in NEED_MASKS if parts.get(part)), None):
        raise UtopiaError(f"The {part} of {name} learns from masks, and tracking labels are boxes. Remove that part.")
    kind = MODELS.get(name) if isinstance(name, str) else name
    if kind and not issubclass(kind, SingleStageDetector | TwoStageDetector):
        raise UtopiaError(f"{name} is neither a one-stage nor a two-stage detector of mmdet. Choose one that is.")
    needed = ("rpn_head", "roi_head") if kind and issubclass(kind, TwoStageDetector) else ("bbox_head",)
    if kind and (part := next((part for part in needed if not settings.get(part)), None)):
        raise UtopiaError(f"{name} has no {part}, and so cannot detect by itself. Give it one.")
    if "roi_head" in needed:
        _excuse_doubt(settings.get("train_cfg"))
    # The network normalises the pixels itself, and the data set augments them.
    settings.pop("data_preprocessor", None)
    return MODELS.build(settings)
