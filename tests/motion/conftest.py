import cv2
import numpy as np
import pytest

from utopia.formats.sequences import write_sequence
from utopia.formats.tables import write_results
from utopia.rows import Rows


def _walkers(frames=60, count=4, fps=30, seed=0):
    """(frames, count, 6) detections of people who each keep to a lane of their own."""
    rng = np.random.default_rng(seed)
    left = rng.uniform(60, 200, count) + np.arange(frames)[:, None] / fps * rng.uniform(-15, 25, count)
    top = np.broadcast_to(10 + 55 * np.arange(count), left.shape)
    boxes = np.dstack([left, top, left + 20, top + 50]) + rng.normal(0, 0.2, (frames, count, 4))
    return np.dstack([boxes, np.full(left.shape, 0.9), np.zeros(left.shape)])


@pytest.fixture(scope="session")
def walkers():
    return _walkers


@pytest.fixture(scope="session")
def texture():
    """A BGR picture with corners everywhere."""

    def make(height, width, seed=0):
        cells = np.random.default_rng(seed).integers(256, size=(height // 24, width // 24, 3), dtype=np.uint8)
        return cv2.resize(cells, (width, height), interpolation=cv2.INTER_CUBIC)

    return make


@pytest.fixture
def street(tmp_path, monkeypatch, texture):
    """Work in a folder with the labelled sequences `videos/a` and `videos/b é`, and their files in `found/`."""
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate(["a", "b é"]):
        frames = _walkers(frames=40, fps=10, seed=seed)
        rows = Rows.concatenate(Rows.from_detections(number, each) for number, each in enumerate(frames, 1))
        labels = Rows(rows.frames, np.tile(np.arange(1, 5), 40), rows.boxes, rows.scores, rows.classes)
        write_sequence(f"videos/{name}", [texture(240, 320)] * 40, labels, 10, ["person"])
        # One person is missed for half a second.
        write_results(f"found/{name}.txt", rows[(labels.ids != 1) | (rows.frames < 15) | (rows.frames > 19)])
    return tmp_path
