"""A tracker that was frozen goes on to the same bits, and a snapshot can run no code."""

import os
import pickle

import numpy as np
import pytest

import utopia
from utopia.datasets.motion.scenes import generate_clip
from utopia.pipeline.snapshot import freeze, thaw


@pytest.mark.parametrize("settings", [{}, {"objects": 9}, {"lost_seconds": 0.3, "start_score": 0.5}])
def test_a_tracker_that_is_frozen_at_every_frame_gives_the_same_bits(settings):
    rng, clip = np.random.default_rng(0), generate_clip(3)
    appearances = rng.normal(size=(1000, 16))
    unbroken, frozen = utopia.Tracker(clip.fps, **settings), utopia.Tracker(clip.fps, **settings)
    for frame, rows in enumerate(clip.detections[:80]):
        found = np.c_[rows[:, :5], rng.random(len(rows)) < 0.2]
        given = {"time": frame / clip.fps + (frame > 50), "camera": [[1, 0, rng.normal()], [0, 1, 0]]}
        given["embeddings"] = appearances[rows[:, 6].astype(int)] + rng.normal(0, 0.2, (len(rows), 16))
        frozen = thaw(freeze(frozen))
        tracks = unbroken.update(found, **given)
        np.testing.assert_array_equal(frozen.update(found, **given), tracks)
    assert len(tracks)


def test_views_keep_their_strides_and_go_on_sharing_memory():
    table = np.arange(24.0).reshape(4, 6)
    whole, view, empty, number = thaw(freeze(thaw(freeze([table, table[::-1, 1::2].T, table[:0], np.float32(2)]))))
    whole += 1
    np.testing.assert_array_equal(view, table[::-1, 1::2].T + 1)
    assert view.strides == (16, -48) and empty.shape == (0, 6) and type(number) is np.float32


@pytest.mark.parametrize(
    "content",
    [
        pickle.dumps(os.getcwd),
        pickle.dumps(np.zeros(1, object)),
        b"cutopia.tracking.learned.model\nPath\n.",
        b"\x80\x04cutopia.tracking.learned.model\nMotionModel.save\n.",
        freeze(np.zeros(1)).replace(b"<f8", b"|O8"),
    ],
    ids=["function", "numpy", "imported", "method", "objects"],
)
def test_anything_else_is_refused(content):
    with pytest.raises(pickle.UnpicklingError):
        thaw(content)
