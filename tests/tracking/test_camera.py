"""Camera motion: estimated from frames, and read from files."""

import cv2
import numpy as np
import pytest

import utopia
from utopia.errors import UtopiaError
from utopia.formats.camera_files import read_camera
from utopia.tracking.camera import CameraEstimator


def estimate(first, second, boxes=None):
    estimator = CameraEstimator()
    assert np.array_equal(estimator.update(first, boxes), np.eye(2, 3))
    return estimator.update(second)


@pytest.mark.parametrize("size", [(320, 240), (1283, 721), (1920, 1080)])
def test_a_known_warp_is_recovered(texture, size):
    picture = texture(size[1], size[0])
    warp = np.add(cv2.getRotationMatrix2D((100, 50), 0.8, 1.015), [[0, 0, 7.3], [0, 0, -4.1]])
    found = estimate(picture, cv2.warpAffine(picture, warp, size, borderMode=cv2.BORDER_REFLECT))
    assert np.abs((found - warp) @ [[0, size[0]], [0, size[1]], [1, 1]]).max() < 0.5


def test_a_detected_object_that_fills_most_of_the_view_is_not_the_camera(texture):
    first, second, bus = texture(240, 480), texture(240, 480), texture(240, 340, seed=1)
    first[:, :340], second[:, 6:346] = bus, bus
    assert estimate(first, second)[0, 2] > 4
    assert abs(estimate(first, second, np.array([[0, 0, 350, 240]]))[0, 2]) < 0.5


def test_cuts_blank_frames_and_changes_of_size_give_no_motion(texture):
    picture, blank, speck = texture(240, 320), np.zeros((240, 320), np.uint8), np.zeros((1, 1, 3), np.uint8)
    cuts = [(picture, texture(240, 320, seed)) for seed in range(1, 9)]
    for pair in [*cuts, (blank, blank), (picture, blank), (picture, picture[:200]), (speck, speck)]:
        assert np.array_equal(estimate(*pair), np.eye(2, 3))


def test_a_still_camera_with_a_noisy_sensor_gives_no_motion_at_all(texture):
    noise = np.random.default_rng(0).normal(0, 3, (2, 360, 640, 3))
    assert np.array_equal(estimate(*(texture(360, 640) + noise).clip(0, 255).astype(np.uint8)), np.eye(2, 3))


def test_the_tracker_follows_a_shaking_camera_by_its_frames(texture):
    picture, with_frames, without = texture(360, 640), utopia.Tracker(), utopia.Tracker()
    for frame in range(10):
        shift = 22 * (frame % 2)
        detections = [[200 + shift, 100, 210 + shift, 124, 0.9, 0]]
        followed = with_frames.update(detections, np.roll(picture, shift, axis=1))
        lost = without.update(detections)
    assert followed[:, 4].tolist() == [1] != lost[:, 4].tolist()


def test_a_file_is_read_by_its_indices(tmp_path):
    (tmp_path / "camera.txt").write_text("2\t1\t0\t7\t0\t1\t8\t\r\n1\t1\t0\t5\t0\t1\t6\t\r\n")
    assert read_camera(tmp_path / "camera.txt", range(1, 4))[..., 2].tolist() == [[0, 0], [5, 6], [7, 8]]
    assert read_camera(tmp_path / "camera.txt", range(3, 4))[..., 2].tolist() == [[7, 8]]


@pytest.mark.parametrize(
    ("second_row", "cause"),
    [("", "no row for frame 2"), ("0 1 0 0 0 1 0", "line 2.*twice"), ("1 0 0 0 0 0 0", "line 2.*not a camera")],
)
def test_a_faulty_file_is_named(tmp_path, second_row, cause):
    (tmp_path / "camera.txt").write_text(f"0 1 0 0 0 1 0\n{second_row}")
    with pytest.raises(UtopiaError, match=f"camera.txt.*{cause}"):
        read_camera(tmp_path / "camera.txt", range(1, 3))
