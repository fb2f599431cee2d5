"""A trained detector as plain data, in a model folder or a checkpoint. Reading one runs none of its author's code."""

import json
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import safetensors
import safetensors.torch
import torch
from mmengine.config import ConfigDict
from mmengine.registry import DefaultScope
from torch import Tensor

from utopia.detection.detector import MODEL_FILE
from utopia.detection.folder import LONGEST_SHORT_SIDE, damaged, part_name, read_config, read_part, write_detector
from utopia.errors import UtopiaError
from utopia.models.checkpoints import read_checkpoint
from utopia.models.weights import load_exactly

MODEL_FOLDER_VERSION = 1
# Faster R-CNN trains on far less background than it meets. This factor fits its scores to the tracker's thresholds.
USUAL_ODDS = 0.25
# A type in a config can name any Python callable, so a stored config may use only these.
TRUSTED_TYPES = {
    *("TrackingNetwork", "HubResNet", "ResNet", "FPN", "BN", "GN", "FasterRCNN", "ProposalHead", "AnchorGenerator"),
    *("DeltaXYWHBBoxCoder", "StandardRoIHead", "PyramidRoIExtractor", "RoIAlign", "Shared2FCBBoxHead", "nms"),
    *("QuasiDenseTrackHead", "QuasiDenseEmbedHead", "DoubtAssigner", "MaxIoUAssigner", "RandomSampler"),
    *("CombinedSampler", "InstanceBalancedPosSampler", "IoUBalancedNegSampler"),
    *("CrossEntropyLoss", "L1Loss", "SmoothL1Loss", "FocalLoss", "IoULoss", "GIoULoss"),
    *("RPNHead", "SingleRoIExtractor", "Shared4Conv1FCBBoxHead", "ConvFCBBoxHead", "DetDataPreprocessor"),
    *("FCOS", "FCOSHead", "DistancePointBBoxCoder", "RetinaNet", "RetinaHead", "PseudoSampler", "SwinTransformer"),
}
# These name weights to fetch, which a stored model has no need of.
FETCHING_KEYS = ("weights", "pretrained", "init_cfg")
# No size or count in a network's config comes near this, and a greater one could take all memory.
LARGEST_NUMBER, SPARE_WEIGHTS = 10_000, 10_000_000


def _is_numbers(value: Any) -> bool:
    return all(map(_is_numbers, value)) if isinstance(value, list) else isinstance(value, int | float)


def _types(config: Any) -> Iterator[str]:
    if isinstance(config, Mapping):
        yield from (str(config[key]) for key in ("type", "_scope_") if key in config)
        for each in config.values():
            yield from _types(each)
    elif isinstance(config, list) and not _is_numbers(config):
        # A list of pairs would become a dict on its way in, with a type that nobody checked.
        yield "a list of more than numbers"


def _whole_numbers(config: Any) -> Iterator[int]:
    if isinstance(config, Mapping):
        yield from _whole_numbers([value for key, value in config.items() if key != "regress_ranges"])
    elif isinstance(config, list):
        for each in config:
            yield from _whole_numbers(each)
    elif isinstance(config, int):
        yield abs(config)


def _without_fetching(config: Any) -> Any:
    if isinstance(config, Mapping):
        return {key: _without_fetching(value) for key, value in config.items() if key not in FETCHING_KEYS}
    return config


@dataclass(frozen=True)
class SavedDetector:
    """The config and weights of a ``TrackingNetwork``, with the arguments of its ``TrainedDetector``."""

    network: dict[str, Any]
    classes: tuple[str, ...]
    short_side: int
    odds: float
    weights: Mapping[str, Tensor]
    origin: object = "the model"

    @classmethod
    def load(cls, path: Path) -> Self:
        """From a folder that ``save`` wrote, or from the teacher in a checkpoint or work folder of tools/train.py."""
        try:
            config, weights = _read_folder(path) if (path / MODEL_FILE).exists() else _read_checkpoint(path)
            network, classes, side = _without_fetching(config["network"]), config["classes"], config["short_side"]
            if not (isinstance(classes, list) and all(isinstance(name, str) for name in classes) and classes):
                raise ValueError("classes must be a list of names")
            odds = config.get("odds", USUAL_ODDS if "roi_head" in network["detector"] else 1.0)
            if not (0 < side <= LONGEST_SHORT_SIDE and 0 < odds < math.inf):
                raise ValueError(f"short_side is {side} and odds is {odds}")
            if (largest := max(_whole_numbers(network), default=0)) > LARGEST_NUMBER:
                raise ValueError(f"its network has a size of {largest}")
        except (ValueError, LookupError, TypeError, AttributeError, safetensors.SafetensorError) as error:
            raise damaged(path, error) from None
        if untrusted := sorted(set(_types(network)) - TRUSTED_TYPES):
            raise UtopiaError(
                f"{path} uses {', '.join(untrusted)}; run it with tools/test.py and a config that you trust."
            )
        return cls(network, tuple(classes), side, odds, weights, path)

    def build(self) -> Any:
        """The network with its weights, ready to detect."""
        from utopia.models import assigner, backbone, heads  # noqa: F401 (they register their types)
        from utopia.models.network import build_network

        # A layer is counted before its memory is touched, so a config cannot ask for much more than the file holds.
        room = 2 * sum(weight.numel() for weight in self.weights.values()) + SPARE_WEIGHTS

        def count(_module: Any, _name: str, weight: Tensor | None) -> None:
            nonlocal room
            room -= 0 if weight is None else weight.numel()
            if room < 0:
                raise ValueError("it is far larger than its weights")

        counting = torch.nn.modules.module.register_module_parameter_registration_hook(count)
        try:
            with counting, DefaultScope.overwrite_default_scope("mmdet"):
                network = build_network(ConfigDict(self.network), len(self.classes))
        except (ValueError, LookupError, TypeError, AttributeError, AssertionError, RuntimeError) as error:
            raise UtopiaError(f"The network of {self.origin} cannot be built: {error!r}. Copy it again.") from None
        load_exactly(network, self.weights, self.origin)
        return network.requires_grad_(False).eval()

    def save(self, folder: Path) -> None:
        """Write into a folder, in format 1."""
        content = safetensors.torch.save({key: value.cpu().contiguous() for key, value in self.weights.items()})
        name = part_name("detector", content, ".safetensors")
        config = {
            "format_version": MODEL_FOLDER_VERSION,
            "classes": self.classes,
            "short_side": self.short_side,
            "odds": self.odds,
            "weights": name,
            "network": _without_fetching(self.network),
        }
        write_detector(folder, config, {name: content})


def _read_folder(folder: Path) -> tuple[dict[str, Any], dict[str, Tensor]]:
    config = read_config(folder)
    return config, safetensors.torch.load(read_part(folder, config["weights"]))


def _read_checkpoint(path: Path) -> tuple[dict[str, Any], dict[str, Tensor]]:
    checkpoint = read_checkpoint(path)
    config = json.loads(checkpoint["meta"].get("model", "{}"))
    if config.get("type") != "UTOPIA":
        raise UtopiaError(f"{path} is not a detector that UTOPIA trained; give a checkpoint of one of its scenarios.")
    if "odds" in checkpoint["meta"]:
        config["odds"] = checkpoint["meta"]["odds"]
    teacher = {key: value for key, value in checkpoint["state_dict"].items() if key.startswith("teacher.")}
    return config, {key.removeprefix("teacher."): value for key, value in teacher.items()}
