"""Motion models of format 1. The release wrote `released_motion/`, from generated motion, and tracked with it."""

from pathlib import Path

import numpy as np
import pytest

import utopia
from utopia.tracking.learned.model import MotionModel

RELEASED = Path(__file__).parent / "released_motion"


@pytest.mark.parametrize("saved_again", [False, True])
def test_a_released_model_gives_the_tracks_that_it_gave(tmp_path, saved_again):
    MotionModel.load(RELEASED).save(tmp_path)
    tracker, then = utopia.Tracker(30, tmp_path if saved_again else RELEASED), np.load(RELEASED / "tracked.npz")
    now = np.array([tracker.update(rows) for rows in then["detections"]])
    assert np.array_equal(now[..., 4:], then["tracks"][..., 4:])
    # The networks move the boxes, so these show that each weight has met its own cue.
    moved = np.abs(then["tracks"][..., :4] - then["detections"][..., :4]).mean()
    assert np.abs(now - then["tracks"])[..., :4].mean() < moved / 10


def test_a_released_model_tracks_offline():
    detections = np.load(RELEASED / "tracked.npz")["detections"]
    assert all(rows[:, 7].tolist() == [0, 1, 2] for rows in utopia.track_offline(detections, 30, RELEASED))
