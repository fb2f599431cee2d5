import numpy as np
import pytest

from utopia.datasets.toy import toy_video
from utopia.models.mmdet_trackers import ByteTracker, OCSORTTracker, SORTTracker


@pytest.mark.parametrize("kind", [ByteTracker, OCSORTTracker, SORTTracker])
def test_shuffled_labels_keep_their_identities_after_empty_frames_and_a_reset(kind):
    labels, tracker, rng = toy_video("day", 1, 8)[1], kind(fps=15), np.random.default_rng(0)
    for _ in range(2):
        pairs = set()
        assert tracker.update(np.zeros((0, 6))).shape == (0, 8)
        for number in range(1, 9):
            rows = labels.at(number)[rng.permutation(7)]
            detections = np.r_[[[5, 5, 5, 9, 0.9, 0]], rows.detections()]  # the first has no area
            tracks = tracker.update(detections, time=number / 15, camera=None, embeddings=None)
            indices = tracks[:, 7].astype(int)
            np.testing.assert_array_equal(tracks[:, [0, 1, 2, 3, 5, 6]], detections[indices])
            pairs |= set(zip(tracks[:, 4], rows.ids[indices - 1], strict=True))
        assert sorted(identity for identity, _ in pairs) == [*range(1, 8)]
        assert tracker.update(np.zeros((0, 6))).shape == (0, 8)
        tracker.reset()
