"""Start the UTOPIA model from a checkpoint: our own, or mmdet's of the same detector or of QDTrack."""

import re
from typing import Any

from torch import Tensor

from utopia.errors import UtopiaError
from utopia.formats.classes import class_indices
from utopia.models.weights import load_exactly

SECOND_STAGE_SCORES, SECOND_STAGE_BOXES = (
    re.compile(rf"roi_head\.bbox_head\..*{name}\.") for name in ("fc_cls", "fc_reg")
)
DENSE_SCORES = re.compile(r"^detector\.bbox_head\.\w+_cls(\.\d+)?\.(weight|bias)$")


def _keep_classes(weights: dict[str, Tensor], known: list[str], wanted: list[str], origin: str) -> None:
    """Cut the last layers of the box heads down to the wanted classes, if the checkpoint names its own."""
    for key, value in weights.items() if known else ():
        if SECOND_STAGE_SCORES.search(key) and len(value) == len(known) + 1:  # background comes last
            weights[key] = value[[*class_indices(wanted, known, origin), len(known)]]
        elif SECOND_STAGE_BOXES.search(key) and len(value) == 4 * len(known) > 4:
            weights[key] = value.unflatten(0, (-1, 4))[class_indices(wanted, known, origin)].flatten(0, 1)
        elif DENSE_SCORES.search(key) and len(value) % len(known) == 0:  # each class for each anchor
            weights[key] = value.unflatten(0, (-1, len(known)))[:, class_indices(wanted, known, origin)].flatten(0, 1)


def load_into_utopia(model: Any, checkpoint: dict[str, Any], origin: str, to_train: bool) -> None:
    """Fill student and teacher. Only a run that goes on to train may lack the embedding head."""
    weights, meta = dict(checkpoint["state_dict"]), checkpoint["meta"]
    classes = list(meta.get("dataset_meta", {}).get("classes") or meta.get("CLASSES") or ())
    if any(key.startswith("student.") for key in weights):
        load_exactly(model, weights, origin)
        if not to_train and classes != list(model.classes):
            raise UtopiaError(f"{origin} was trained on {classes}, not {list(model.classes)}; set model.classes.")
        return
    # Caffe-style ResNets have the same shapes, so nothing else would notice that they compute something different.
    styles = re.findall(r"style=['\"](caffe|pytorch)", str(meta.get("cfg") or meta.get("config")))
    if styles and styles[0] != getattr(model.student.detector.backbone, "style", styles[0]):
        raise UtopiaError(
            f"{origin} has a {styles[0]}-style ResNet and the config does not. For mmdet's QDTrack weights, "
            "build the scenario on configs/_base_/mmdet_qdtrack.py; otherwise use configs/_base_/resnet50.py."
        )
    if not any(key.startswith("detector.") for key in weights):
        weights = {f"detector.{key}": value for key, value in weights.items()}
    if to_train and not any(key.startswith("track_head.") for key in weights):
        weights |= model.student.track_head.state_dict(prefix="track_head.")
    _keep_classes(weights, classes, list(model.classes), origin)
    load_exactly(model.student, weights, origin)
    model.teacher.load_state_dict(model.student.state_dict())
