"""Pasting, the choice of frames, scale and anchors, the teacher's views, and the signals."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from mmengine.registry import DefaultScope
from scipy import ndimage

from utopia.adapting.pseudo_labels import TeacherViews, confirmed, label_threshold, look_twice
from utopia.adapting.signals import HeldOut, measure
from utopia.adapting.sizing import choose_config, choose_short_side, fit_anchors
from utopia.adapting.timeline import Timeline, spread
from utopia.datasets.views import plain_view
from utopia.detection.detector import Found
from utopia.detection.saved import SavedDetector
from utopia.engine.config import load_config, shipped_config
from utopia.geometry import iou
from utopia.models.pasting import paste_copies
from utopia.plugin import MODELS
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


@pytest.mark.parametrize("count", [1, 2, 20, 263, 1024])
def test_frames_come_once_each_and_any_beginning_is_spread_out(count):
    order = list(spread(count))
    assert sorted(order) == list(range(count))
    for length in range(1, min(count, 40)):
        assert np.diff([0, *sorted(order[:length]), count]).max() <= 2 * count / length + 1


def test_the_first_frame_that_the_teacher_sees_is_always_held_out():
    for count in range(20, 400):
        timeline = Timeline([SimpleNamespace(numbers=range(5, 5 + count), first=5)])
        assert timeline.is_held_out(next(timeline.places()))


@pytest.mark.parametrize(("height", "side"), [(0.3, 240), (0.1, 480), (0.03, 832), (0.005, 1072)])
def test_smaller_objects_get_a_larger_input_and_anchors_that_cover_them(height, side):
    heights = height * np.random.default_rng(0).lognormal(0, 0.25, 200)
    boxes = np.c_[0 * heights, 0 * heights, 0.4 * heights, heights]
    assert choose_short_side(boxes, (3840, 2160)) == pytest.approx(side, rel=0.35)
    options = {key.rpartition(".")[2]: value for key, value in fit_anchors(boxes * side).items()}
    sizes, root = np.outer(options["base_sizes"], options["scales"]).ravel(), np.sqrt(options["ratios"][0])
    assert (iou(boxes * side, np.c_[0 * sizes, 0 * sizes, sizes / root, sizes * root]).max(axis=1) > 0.5).mean() > 0.97


@pytest.mark.parametrize(("side", "passes"), [(50, 2), (12, 5), (4, 9)])
def test_the_teacher_zooms_in_as_far_as_the_objects_need_and_the_views_line_up(side, passes):
    boxes, calls = [[20, 30, 20 + side, 30 + side], [210, 140, 210 + side, 140 + side]], []

    def glance(image):
        """Sees what is 3% of the image's height or more."""
        calls.append(1)
        parts = ndimage.find_objects(ndimage.label(image.any(axis=2))[0])
        rows = [[x.start, y.start, x.stop, y.stop, 0.9, 0] for y, x in parts if y.stop - y.start > 0.03 * len(image)]
        return np.reshape(rows, (-1, 6)), False

    assert sorted(confirmed(look_twice(glance, painted(boxes)), 0.5).boxes.tolist()) == boxes
    assert len(calls) == passes


@pytest.mark.parametrize(("typical", "kept"), [(0.95, 3), (0.45, 4)])
def test_the_bar_for_a_label_follows_the_teachers_confidence(typical, kept):
    rows = np.array([[50 * at, 0, 50 * at + 20, 40, typical if at else 0.35, 0] for at in range(5)])
    views = TeacherViews(rows, rows, rows[:4])
    found = confirmed(views, label_threshold([views]))
    assert len(found.boxes) == kept and [200, 0, 220, 40] in found.doubtful.tolist()


@pytest.mark.parametrize(("typical", "doubtful"), [(0.95, False), (0.6, True)])
def test_a_sure_teachers_unsure_box_is_background(typical, doubtful):
    rows = np.array([[50 * at, 0, 50 * at + 20, 40, typical if at else typical / 2, 0] for at in range(5)])
    views = TeacherViews(rows, rows, rows)
    found = confirmed(views, label_threshold([views]))
    assert len(found.boxes) == 4 and ([0, 0, 20, 40] in found.doubtful.tolist()) == doubtful


def test_the_signals_rank_a_good_detector_over_each_way_of_collapsing():
    boxes = np.array([[40.0, 30, 60, 80], [140, 100, 160, 150], [240, 30, 260, 80]])  # their own mirror image
    frames, rng = [HeldOut(painted([]), painted([]), objects(boxes))] * 8, np.random.default_rng(0)

    def signals(make, score=0.95):
        def found(rows):
            return Found(np.c_[rows, np.full(len(rows), score), np.arange(len(rows)) % 2])

        return measure(SimpleNamespace(detect=lambda images: [found(make()) for _ in images]), frames)

    good, timid = signals(lambda: boxes), signals(lambda: boxes, score=0.5)
    assert good.merit == timid.merit == pytest.approx(1) and timid.odds >= 1.5 > good.odds
    assert signals(lambda: boxes[:2]).agreement == pytest.approx(0.8)
    flickering = signals(lambda: np.r_[boxes, np.tile(rng.uniform(0, 200, (5, 2)), 2) + np.array([0, 0, 9, 9])])
    assert flickering.steadiness < 0.5
    assert good.merit > signals(lambda: boxes + 2).merit > flickering.merit > signals(lambda: boxes[:0]).merit == 0


@pytest.mark.parametrize(("side", "depth"), [(304, 50), (480, 18)])
def test_a_small_input_gets_the_larger_backbone_frozen(side, depth, tmp_path):
    config = load_config(shipped_config(choose_config(side, (1920, 1080))))
    with DefaultScope.overwrite_default_scope("mmdet"):
        network = MODELS.build(config.model).student.train()
    assert network.detector.backbone.depth == depth
    assert any(each.requires_grad for each in network.detector.backbone.parameters()) == (depth == 18)
    features = network(torch.zeros(1, 64, 64, 3, dtype=torch.uint8))
    assert network.detect(features)[0].shape[1] == 6
    assert network.embed(features, [torch.tensor([[0.0, 0, 20, 40]])])[0].shape == (1, 128)
    SavedDetector(config.model.network.to_dict(), ("person",), side, 1, network.state_dict()).save(tmp_path)
    assert SavedDetector.load(tmp_path).build().detector.backbone.depth == depth


@pytest.mark.parametrize(("size", "side"), [(0.25, 224), (0.15, 336), (0.12, 400)])
def test_the_input_grows_only_as_far_as_the_larger_backbone_allows(size, side):
    assert choose_short_side(np.array([[0, 0, size, size]]), (1920, 1080)) == side
