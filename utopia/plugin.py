"""Registers every module with mmdet. Name it in a config: ``custom_imports = dict(imports=["utopia.plugin"])``."""

from mmdet.registry import MODELS

from utopia.datasets import pairs, toy
from utopia.engine import hooks, runner, testing, training
from utopia.models import assigner, backbone, heads, utopia

__all__ = [
    "MODELS",
    "assigner",
    "backbone",
    "heads",
    "hooks",
    "pairs",
    "runner",
    "testing",
    "toy",
    "training",
    "utopia",
]
