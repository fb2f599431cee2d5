from types import SimpleNamespace

import numpy as np
import pytest
import torch
from mmengine.structures import InstanceData

from utopia.plugin import MODELS
from utopia.tracking.qdtrack.tracker import AppearanceTracker


def crowd(seed, frames=60, people=14):
    """Detections with misses, duplicates, look-alikes and two classes."""
    rng = np.random.default_rng(seed)
    looks, corners = rng.normal(size=(people, 8)), rng.uniform(0, 150, (people, 2))
    for _ in range(frames):
        corners += rng.normal(0, 3, corners.shape)
        seen = np.r_[np.flatnonzero(rng.random(people) < 0.7), rng.integers(people, size=3)]
        boxes = np.c_[corners[seen], corners[seen] + (20, 45)] + rng.normal(0, 2, (len(seen), 4))
        rows = np.c_[boxes, rng.beta(3, 1.2, len(seen)), seen % 2]
        yield rows.astype(np.float32), (looks[seen] + rng.normal(0, 0.5, (len(seen), 8))).astype(np.float32)


@pytest.mark.parametrize("seed", range(4))
def test_tracks_equal_those_of_mmdets_tracker(seed):
    reference = MODELS.build(dict(type="QuasiDenseTracker", init_score_thr=0.9, memo_tracklet_frames=5))
    ours = AppearanceTracker(fps=5)
    for frame, (rows, embeddings) in enumerate(crowd(seed)):
        found = torch.tensor(rows)
        instances = InstanceData(bboxes=found[:, :4], scores=found[:, 4], labels=found[:, 5].long())
        sample = SimpleNamespace(metainfo={"frame_id": frame}, pred_instances=instances)
        head = SimpleNamespace(predict=lambda *_, embeddings=embeddings: torch.tensor(embeddings))
        expected = reference.track(SimpleNamespace(track_head=head), None, None, sample, rescale=False)
        tracks = ours.update(rows, embeddings=embeddings)
        expected = expected[expected.instances_id.argsort()]
        assert tracks[:, 4].tolist() == (expected.instances_id + 1).tolist()
        np.testing.assert_array_equal(tracks[:, :4], expected.bboxes)
        np.testing.assert_array_equal(rows[tracks[:, 7].astype(int), :4], tracks[:, :4])
    assert reference.num_tracks > 14


@pytest.mark.parametrize(("fps", "same"), [(7, False), (60, True)])
def test_empty_frames_advance_time_in_seconds(fps, same):
    tracker, person, look = AppearanceTracker(fps=fps), np.array([[0, 0, 10, 20, 0.95, 0]]), np.ones((1, 4))
    first = tracker.update(person, embeddings=look)[0, 4]
    for _ in range(10):
        assert tracker.update(person[:0], embeddings=look[:0]).shape == (0, 8)
    assert (tracker.update(person, embeddings=look)[0, 4] == first) == same
