import cv2
import numpy as np
import pytest

from utopia import Tracker
from utopia.tracking.colours import BINS, appearance_of, colour_histograms


def test_a_histogram_equals_the_count_of_pixels_in_the_nearest_bins():
    choices = np.array([[65, 116, 140], [155, 128, 104], [110, 152, 128]], np.uint8)
    lab = choices[np.random.default_rng(0).integers(3, size=(16, 8))]
    image = np.pad(cv2.cvtColor(lab, cv2.COLOR_Lab2BGR), ((3, 3), (9, 9), (0, 0)))
    edges = [np.r_[0, (centres[1:] + centres[:-1]) / 2, 255] for centres in BINS]
    expected = np.ravel([np.histogramdd(stripe, edges)[0] for stripe in lab.reshape(4, -1, 3)]) / 128
    (found,) = colour_histograms(image, np.array([[7, 3, 19, 18.5]]))
    np.testing.assert_allclose(found**2, expected, atol=0.015)


@pytest.mark.parametrize(
    "box", [[-50, -50, -9, -9], [5, 5, 5, 5], [30, 20, 3, 2], [0, 0, 1e9, 1e9], [np.nan, 0, np.inf, 5]]
)
def test_a_box_that_is_outside_or_unsound_still_gets_a_unit_vector(box):
    (found,) = colour_histograms(np.full((20, 30, 3), 255, np.uint8), np.array([box], float))
    assert np.linalg.norm(found) == pytest.approx(1)


@pytest.mark.parametrize("with_colours", [False, True])
def test_two_who_change_places_unseen_are_told_apart_by_their_colours(with_colours):
    tracker, red, blue, ids = Tracker(10), (30, 30, 200), (200, 60, 30), []
    for frame in range(80):
        image, rows = np.full((100, 200, 3), 128, np.uint8), []
        places = {70: red, 92: blue} if frame < 50 else {} if frame < 70 else {92: red, 70: blue}
        for left, colour in places.items():
            image[20:80, left : left + 20] = colour
            rows.append([left, 20, left + 20, 80, 0.9, 0])
        rows = np.reshape(rows, (-1, 6))
        tracks = tracker.update(rows, embeddings=appearance_of(image, rows, None) if with_colours else None)
        ids.append(tracks[tracks[:, 7].argsort(), 4].tolist())
    assert (ids[-1] == ids[0]) == with_colours
