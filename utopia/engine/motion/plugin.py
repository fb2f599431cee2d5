"""Registers the motion modules with mmdet. Name it in a config's `custom_imports`."""

from mmdet.registry import DATASETS, LOOPS, METRICS, MODELS

from utopia.datasets.motion.labelled import LostTracks, TrackWindows
from utopia.engine import hooks, runner
from utopia.engine.motion.testing import MotionTestLoop, PairAccuracy
from utopia.engine.motion.training import RecordingLoop
from utopia.models.motion.motiontrack import MotionTrack
from utopia.models.motion.pair_scorer import MotionNetworks

__all__ = ["hooks", "runner"]

for registry, modules in (
    (MODELS, (MotionTrack, MotionNetworks)),
    (DATASETS, (TrackWindows, LostTracks)),
    (LOOPS, (RecordingLoop, MotionTestLoop)),
    (METRICS, (PairAccuracy,)),
):
    for module in modules:
        registry.register_module(module=module)
