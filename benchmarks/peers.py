"""Other libraries' trackers behind one interface, without appearance and with the camera's motion given.

They are no dependency of UTOPIA: `pip install trackers==2.6.1 boxmot==25.0.0`, in an environment of their own.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

TRACKERS = ("ByteTrack", "OCSORT", "BoTSORT", "CBIoU")
BOXMOT = ("bytetrack", "ocsort", "botsort", "boosttrack", "occluboost")
PEERS = [*(f"trackers {name}" for name in TRACKERS), *(f"boxmot {name}" for name in BOXMOT)]


class Peer:
    """One library's tracker at its defaults, told the frame rate. Conversions happen outside the timed `update`."""

    def __init__(self, name: str, size: tuple[int, int], fps: float) -> None:
        library, kind = name.split()
        self._blank, self._camera = np.zeros((size[1], size[0], 3), np.uint8), np.eye(2, 3)
        self._uses_supervision = library == "trackers"
        self._tracker = _roboflow(kind, fps) if self._uses_supervision else _boxmot(kind, fps)
        self._compensates = bool(getattr(self._tracker, "cmc", None))
        if self._compensates:
            self._tracker.cmc = self

    def estimate(self, *_: Any, **__: Any) -> np.ndarray:
        """What the tracker's own camera estimator would be asked."""
        return self._camera

    apply = estimate

    def prepare(self, detections: np.ndarray, camera: np.ndarray | None) -> Callable[[], Any]:
        """The call that tracks (N, 6) detections."""
        self._camera = np.eye(2, 3) if camera is None else camera.copy()
        if not self._uses_supervision:
            rows = detections.astype(np.float32)
            return lambda: self._tracker.update(rows, self._blank)
        import supervision

        given = supervision.Detections(detections[:, :4], None, detections[:, 4], detections[:, 5].astype(int))
        frame = {"frame": self._blank} if self._compensates else {}
        return lambda: self._tracker.update(given, **frame)

    def rows(self, output: Any) -> np.ndarray:
        """The result of that call as (M, 8) rows `x1 y1 x2 y2 id score class index`."""
        if not self._uses_supervision:
            return np.asarray(output).reshape(-1, 8)
        rows = np.zeros((len(output), 8))
        if len(output):
            rows[:, :4], rows[:, 4] = output.xyxy, output.tracker_id
        return rows[rows[:, 4] >= 0]


def _roboflow(kind: str, fps: float) -> Any:
    import trackers

    return getattr(trackers, f"{kind}Tracker")(frame_rate=fps)


def _boxmot(kind: str, fps: float) -> Any:
    from boxmot.trackers import config, factory, specs

    options = [(key, False) for key in config.load_tracker_defaults(kind) if key == "use_embeddings"]
    if kind in ("bytetrack", "botsort"):  # the others take no rate
        options.append(("frame_rate", round(fps)))
    return factory.create_tracker(specs.TrackerSpec(kind, options=tuple(sorted(options))))
