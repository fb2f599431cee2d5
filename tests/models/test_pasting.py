"""Pasting copies of a view's objects into it."""

import numpy as np
import pytest
import torch

from utopia.datasets.views import plain_view
from utopia.models.pasting import paste_copies
from utopia.structures import Objects


def objects(boxes):
    boxes = torch.tensor(boxes, dtype=torch.float32).reshape(-1, 4)
    return Objects(boxes, torch.arange(len(boxes)) % 2, torch.arange(len(boxes)) + 7, boxes[:0], boxes[:0])


def painted(boxes, size=(200, 300)):
    image = np.zeros((*size, 3), np.uint8)
    for index, (left, top, right, bottom) in enumerate(boxes):
        image[top:bottom, left:right, index % 3] = 255
    return image


@pytest.mark.parametrize("seed", range(5))
def test_a_pasted_copy_shows_its_donor_where_its_box_says(seed):
    torch.manual_seed(seed)
    boxes = [[40, 30, 60, 80], [200, 60, 230, 130]]
    view = plain_view(painted(boxes))
    pasted, found, donors = paste_copies(view, objects(boxes), 4)
    assert len(donors) and np.array_equal(view.image, painted(boxes)) and found.boxes[:2].tolist() == boxes
    assert found.ids[2:].tolist() == (donors + 7).tolist() and found.classes[2:].tolist() == donors.tolist()
    left, top, right, bottom = found.boxes[-1].tolist()
    assert (
        pasted.image[int((top + bottom) / 2), int((left + right) / 2)].tolist()
        == painted(boxes)[[50, 90], [50, 215]][donors[-1]].tolist()
    )
    reach = painted(
        [
            np.clip(box + np.tile(box[2:] - box[:2], 2) * [-0.1, -0.1, 0.1, 0.1] + [-1, -1, 2, 2], 0, None).astype(int)
            for box in found.boxes[2:].numpy()
        ]
    )
    assert not (pasted.image != view.image).numpy()[~reach.any(axis=2)].any()


def test_nothing_is_pasted_without_a_whole_object():
    view = plain_view(painted([]))
    for boxes in ([], [[-20, 30, 20, 80]]):
        pasted, found, _ = paste_copies(view, objects(boxes), 3)
        assert len(found.boxes) == len(boxes) and torch.equal(pasted.image, view.image)
