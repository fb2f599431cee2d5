"""What `--model` opens: each kind of name, and the files that the first release wrote."""

import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest

from utopia.detection.detector import DEFAULT_DETECTOR
from utopia.detection.open_model import Kind, ModelName, open_model
from utopia.errors import UtopiaError
from utopia.tracking.learned.model import DEFAULT_FOLDER
from utopia.tracking.scores import START_SCORE

RELEASED = Path(__file__).with_name("released")


@pytest.mark.parametrize("name", ["checkpoint.pth", "model"])
def test_a_released_model_gives_the_detections_that_the_release_gave(name):
    model = open_model(RELEASED / name, device="cpu")
    (found,) = model.detector.detect([cv2.imread(str(RELEASED / "frame.png"))])
    with np.load(RELEASED / f"{Path(name).stem}-found.npz") as expected:
        assert model.class_names == ("walker", "cart") and (expected["rows"][:, 4] > START_SCORE).sum() > 3
        np.testing.assert_allclose(found.rows, expected["rows"], atol=2e-3)
        np.testing.assert_allclose(found.embeddings, expected["embeddings"], atol=2e-3)
    assert model.motion.finds_floor == (name != "model")  # the folder's own motion model, of format 1


def test_each_kind_of_name_is_told_without_loading_it(tmp_path):
    (tmp_path / "last_checkpoint").touch()
    assert ModelName.of(tmp_path) == ModelName(Kind.CHECKPOINT, str(tmp_path), DEFAULT_FOLDER)
    assert ModelName.of("absent.pth").kind is Kind.CHECKPOINT
    assert ModelName.of(RELEASED / "model") == ModelName(Kind.MODEL_FOLDER, str(RELEASED / "model"), RELEASED / "model")
    assert ModelName.of("some/name") == ModelName(Kind.HUGGING_FACE, "some/name", DEFAULT_FOLDER)
    motion = shutil.copytree(DEFAULT_FOLDER, tmp_path / "motion")
    assert ModelName.of(motion) == ModelName(Kind.HUGGING_FACE, DEFAULT_DETECTOR, motion)


def test_a_folder_that_has_lost_its_config_is_refused_and_not_taken_for_a_motion_model(tmp_path):
    folder = shutil.copytree(RELEASED / "model", tmp_path / "model", ignore=shutil.ignore_patterns("model.json"))
    with pytest.raises(UtopiaError, match=r"lost its model\.json"):
        open_model(folder)


def test_a_fingerprint_follows_the_content_and_the_classes_and_not_the_place(tmp_path):
    original, copy = RELEASED / "model", shutil.copytree(RELEASED / "model", tmp_path / "copy")
    (copy / "tracks.txt").touch()
    fingerprint = open_model(original).fingerprint()
    assert open_model(copy).fingerprint() == fingerprint
    (copy / "model.json").write_text((copy / "model.json").read_text().replace('"odds": 2.0', '"odds": 3.0'))
    others = open_model(copy), open_model(original, ["cart"]), open_model(RELEASED / "checkpoint.pth")
    assert len({fingerprint, *(model.fingerprint() for model in others)}) == 4


def test_a_calibrated_detectors_clutter_is_not_lifted_into_tracks():
    model, clutter = open_model(RELEASED / "model"), [[10, 10, 30, 60, 0.4, 0]]

    def tracks(**settings):
        tracker = model.tracker(30, **settings)
        return sum(len(tracker.update(clutter)) for _ in range(30))

    assert tracks() == 0 < tracks(start_score=0.3)
    model.detector.is_calibrated = False
    assert tracks() > 0


@pytest.mark.parametrize("device", ["cuda:99", "gpu"])
def test_a_device_that_is_not_there_is_refused(device):
    with pytest.raises(UtopiaError, match=device):
        open_model(RELEASED / "checkpoint.pth", device=device)
