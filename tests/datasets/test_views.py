import numpy as np
import pytest
import torch

from utopia.datasets.domain import Window
from utopia.datasets.views import AffineView, BlurView, ColourView, CutMixView, NoiseView, plain_view
from utopia.structures import Objects

BOX = torch.tensor([[70.0, 40, 100, 90]])
VIEWS = [BlurView(), NoiseView(), ColourView(), CutMixView(), AffineView(), AffineView(scale=(0.5, 1.2), degrees=15)]


def ellipse_picture(zoom=1):
    rows, columns = (np.mgrid[: 128 * zoom, : 160 * zoom] + 0.5) / zoom
    inside = ((columns - 85) / 15) ** 2 + ((rows - 65) / 25) ** 2 <= 1
    return np.repeat(np.where(inside, 255, 0).astype(np.uint8)[..., None], 3, axis=2)


def bright_box(view):
    rows, columns = np.nonzero(view.image[..., 0].numpy() > 140)
    return [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]


@pytest.mark.parametrize("augment", VIEWS)
@pytest.mark.parametrize("seed", range(4))
def test_each_view_changes_the_picture_and_its_inverse_undoes_its_forward(augment, seed):
    picture = np.random.default_rng(0).integers(255, size=(128, 160, 3), dtype=np.uint8)
    original = picture.copy()
    view = augment(plain_view(picture), np.random.default_rng(seed))
    assert not np.array_equal(view.image, original)
    assert np.array_equal(picture, original)
    torch.testing.assert_close(view.to_frame(view.from_frame(BOX)), BOX, atol=1e-3, rtol=0)


@pytest.mark.parametrize("seed", range(6))
def test_boxes_follow_the_pixels_through_a_window_and_an_affine_view(seed):
    rng = np.random.default_rng(seed)
    window = Window(size=(160, 128), short_side=(90, 128))
    view = window.cut(ellipse_picture(zoom=4), window.draw(np.array([640, 512]), np.zeros((0, 4)), rng))
    view = AffineView(degrees=20)(view, rng)
    np.testing.assert_allclose(view.from_frame(BOX * 4)[0], bright_box(view), atol=1.1)


def test_cutmix_records_exactly_what_it_hid():
    picture = np.random.default_rng(0).integers(255, size=(128, 160, 3), dtype=np.uint8)
    view = CutMixView()(plain_view(picture), np.random.default_rng(1))
    rows, columns = np.nonzero((view.image.numpy() != picture).any(axis=2))
    assert view.hidden.tolist() == [[columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]]
    assert not view.shows(view.hidden).any()


def test_an_object_that_barely_shows_is_doubtful_and_one_out_of_view_is_gone():
    boxes = torch.tensor([[10.0, 10, 30, 30], [155, 10, 175, 30], [200, 10, 220, 30]])
    nothing = torch.zeros(0, 4)
    placed = plain_view(ellipse_picture()).place(Objects(boxes, torch.arange(3), torch.arange(3), nothing, nothing))
    assert placed.ids.tolist() == [0]
    assert placed.doubtful.tolist() == [boxes[1].tolist()]
