"""`utopia` with a quick detector of bright blobs in place of any model. As a script, it kills itself at a frame."""

import os
import signal
import sys

import cv2
import numpy as np

from utopia.detection.detector import Found
from utopia.detection.open_model import Model, ModelName
from utopia.tracking.learned.model import MotionModel


class Blobs:
    """Its scores depend on how many frames it has seen, and one blob's class wavers at first."""

    device = "cpu"

    def __init__(self, class_names, on_frame):
        self.class_names, self.on_frame, self.memory = tuple(class_names or ["blob"]), on_frame, {}

    def detect(self, frames):
        for frame in frames:
            self.on_frame()
            count = self.memory["count"] = self.memory.get("count", 0) + 1
            boxes = cv2.connectedComponentsWithStats((frame.max(axis=2) > 200).astype(np.uint8))[2][1:, :4]
            classes = (boxes[:, 1] < 30) * (count > 3) * (len(self.class_names) - 1)
            scores = np.full(len(boxes), 0.9 + count % 7 / 100)
            yield Found(np.c_[boxes[:, :2], boxes[:, :2] + boxes[:, 2:], scores, classes], boxes[:, 1:].astype("f4"))


def opener(on_frame):
    return lambda model, names, _: Model(ModelName.of(model), Blobs(names, on_frame), MotionModel.resolve(None))


if __name__ == "__main__":
    from utopia.cli.main import app
    from utopia.pipeline import journal, rendering, track_sources

    frames_left = iter(range(int(sys.argv.pop(1)), -1, -1))
    track_sources.open_model = opener(lambda: next(frames_left) or os.kill(os.getpid(), signal.SIGKILL))
    journal.COMMIT_SECONDS, rendering.MOST_FRAMES_IN_A_PART = 0, 12
    app()
