"""A trained detector as plain data, in a model folder or a checkpoint. Reading one runs none of its author's code."""

import hashlib
import json
import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import safetensors
import safetensors.torch
from mmengine.config import ConfigDict
from mmengine.registry import DefaultScope
from torch import Tensor

from utopia.detection.detector import MODEL_FILE
from utopia.errors import UtopiaError
from utopia.formats.atomic import atomic_path
from utopia.formats.limits import MAX_IMAGE_SIDE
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
WEIGHTS_NAME = re.compile(r"detector-[0-9a-f]{12}\.safetensors")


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
            if not (0 < side <= MAX_IMAGE_SIDE and 0 < odds < math.inf):
                raise ValueError(f"short_side is {side} and odds is {odds}")
        except (ValueError, LookupError, TypeError, AttributeError, safetensors.SafetensorError) as error:
            raise UtopiaError(
                f"The model {path} is damaged ({type(error).__name__}: {error}). Copy it again."
            ) from None
        if untrusted := sorted(set(_types(network)) - TRUSTED_TYPES):
            raise UtopiaError(
                f"{path} uses {', '.join(untrusted)}; run it with tools/test.py and a config that you trust."
            )
        return cls(network, tuple(classes), side, odds, weights, path)

    def build(self) -> Any:
        """The network with its weights, ready to detect."""
        from utopia.models import assigner, backbone, heads  # noqa: F401 (they register their types)
        from utopia.models.network import build_network

        try:
            with DefaultScope.overwrite_default_scope("mmdet"):
                network = build_network(ConfigDict(self.network), len(self.classes))
        except (ValueError, LookupError, TypeError, AttributeError, AssertionError) as error:
            raise UtopiaError(f"The network of {self.origin} cannot be built: {error!r}. Copy it again.") from None
        load_exactly(network, self.weights, self.origin)
        return network.requires_grad_(False).eval()

    def save(self, folder: Path) -> None:
        """Write into a folder. An earlier detector there stays whole until this one is.

        The weights' name follows from their content, so the one rename of the config switches both.
        """
        content = safetensors.torch.save({key: value.cpu().contiguous() for key, value in self.weights.items()})
        name = f"detector-{hashlib.sha256(content).hexdigest()[:12]}.safetensors"
        config = {
            "format_version": MODEL_FOLDER_VERSION,
            "classes": self.classes,
            "short_side": self.short_side,
            "odds": self.odds,
            "weights": name,
            "network": _without_fetching(self.network),
        }
        with atomic_path(folder / MODEL_FILE) as config_file, atomic_path(folder / name) as weights_file:
            weights_file.write_bytes(content)
            config_file.write_text(json.dumps(config, indent=1, ensure_ascii=False) + "\n", encoding="utf-8")
        for old in folder.iterdir():
            if WEIGHTS_NAME.fullmatch(old.name) and old.name != name:
                old.unlink()


def _read_folder(folder: Path) -> tuple[dict[str, Any], dict[str, Tensor]]:
    config = json.loads((folder / MODEL_FILE).read_bytes())
    if config["format_version"] > MODEL_FOLDER_VERSION:
        raise UtopiaError(f"{folder} was written by a newer release of UTOPIA; upgrade to read it.")
    if not WEIGHTS_NAME.fullmatch(config["weights"]):
        raise ValueError(f"the weights are called {config['weights']!r}")
    return config, safetensors.torch.load((folder / config["weights"]).read_bytes())


def _read_checkpoint(path: Path) -> tuple[dict[str, Any], dict[str, Tensor]]:
    checkpoint = read_checkpoint(path)
    config = json.loads(checkpoint["meta"].get("model", "{}"))
    if config.get("type") != "UTOPIA":
        raise UtopiaError(f"{path} is not a detector that UTOPIA trained; give a checkpoint of one of its scenarios.")
    if "odds" in checkpoint["meta"]:
        config["odds"] = checkpoint["meta"]["odds"]
    teacher = {key: value for key, value in checkpoint["state_dict"].items() if key.startswith("teacher.")}
    return config, {key.removeprefix("teacher."): value for key, value in teacher.items()}
