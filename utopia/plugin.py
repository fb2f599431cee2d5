"""Registers every module with mmdet. Name it in a config: ``custom_imports = dict(imports=["utopia.plugin"])``."""

from mmdet.registry import MODELS, TASK_UTILS

from utopia.datasets import pairs, toy
from utopia.engine import hooks, runner, testing, training
from utopia.models import assigner, backbone, utopia
from utopia.tracking.appearance import AppearanceTracker

__all__ = ["MODELS", "assigner", "backbone", "hooks", "pairs", "runner", "testing", "toy", "training", "utopia"]

# The tracking package knows nothing of mmdet, so it cannot register itself.
TASK_UTILS.register_module(module=AppearanceTracker)
