"""A multi-object tracker that adapts to new video without labels."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from utopia.pipeline.video_tracker import VideoTracker
    from utopia.tracking.offline.whole_video import track_offline
    from utopia.tracking.tracker import Tracker

__all__ = ["Tracker", "VideoTracker", "track_offline"]

_HOMES = {
    "Tracker": "utopia.tracking.tracker",
    "VideoTracker": "utopia.pipeline.video_tracker",
    "track_offline": "utopia.tracking.offline.whole_video",
}


def __getattr__(name: str) -> Any:
    # On first use, so that `utopia --help` does not wait for NumPy.
    if name not in _HOMES:
        raise AttributeError(f"module 'utopia' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)
