"""Registers every module with mmdet. Name it in a config: ``custom_imports = dict(imports=["utopia.plugin"])``."""

from mmdet.registry import MODELS

from utopia.datasets import pairs, toy
from utopia.engine import hooks, runner, testing, training
from utopia.models import assigner, backbone, heads, mmdet_trackers, utopia

__all__ = [
    "MODELS",
    "assigner",
    "backbone",
    "heads",
    "hooks",
    "mmdet_trackers",
    "pairs",
    "runner",
    "testing",
    "toy",
    "training",
    "utopia",
]
