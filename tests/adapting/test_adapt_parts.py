"""The choice of frames and scale, the teacher's views, the student's crops and targets, and the judging."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from scipy import ndimage

from utopia.adapting.crops import Crop, Cropper, Example, Labelled, turns_freely
from utopia.adapting.judging import Check, Judgement, Tally
from utopia.adapting.losses import student_losses, targets_of
from utopia.adapting.network import Maps, StudentNetwork, cell_centres
from utopia.adapting.onnx_export import export_student
from utopia.adapting.pseudo_labels import TeacherViews, confirmed, label_threshold, look_twice
from utopia.adapting.sizing import choose_short_side
from utopia.adapting.timeline import Place, Timeline, spread
from utopia.adapting.training import first_network
from utopia.adapting.verdict import Evidence, Kept, verdict_of
from utopia.detection.folder import StoredModel
from utopia.detection.onnx_network import CPU, OnnxNetwork
from utopia.detection.student import decode, planes_of
from utopia.formats.images import write_jpeg
from utopia.geometry import iou

ONE, BOTH = np.ones(1, bool), np.ones(2, bool)


def painted(boxes, size=(200, 300)):
    image = np.zeros((*size, 3), np.uint8)
    for index, (left, top, right, bottom) in enumerate(boxes):
        image[top:bottom, left:right, index % 3] = 255
    return image


@pytest.mark.parametrize("count", [0, 1, 2, 20, 263, 1024])
def test_frames_come_once_each_and_any_beginning_is_spread_out(count):
    order = list(spread(count))
    assert sorted(order) == list(range(count))
    for length in range(1, min(count, 40)):
        assert np.diff([0, *sorted(order[:length]), count]).max() <= 2 * count / length + 1


def test_the_first_frame_that_the_teacher_sees_is_always_held_out():
    for count in range(20, 400):
        timeline = Timeline([SimpleNamespace(numbers=range(5, 5 + count), first=5)])
        assert timeline.is_held_out(next(timeline.places()))


@pytest.mark.parametrize(("height", "side"), [(0.3, 288), (0.1, 544), (0.03, 960), (0.005, 1088)])
def test_smaller_objects_get_a_larger_input(height, side):
    heights = height * np.random.default_rng(0).lognormal(0, 0.25, 200)
    boxes = np.c_[0 * heights, 0 * heights, 0.4 * heights, heights]
    assert choose_short_side(boxes, (3840, 2160)) == pytest.approx(side, rel=0.2)


@pytest.mark.parametrize(("side", "passes"), [(50, 2), (12, 5), (4, 9)])
def test_the_teacher_zooms_in_as_far_as_the_objects_need_and_the_views_line_up(side, passes):
    boxes, calls = [[20, 30, 20 + side, 30 + side], [210, 140, 210 + side, 140 + side]], []

    def glance(image):
        """Sees what is 3% of the image's height or more."""
        calls.append(1)
        parts = ndimage.find_objects(ndimage.label(image.any(axis=2))[0])
        rows = [[x.start, y.start, x.stop, y.stop, 0.9, 0] for y, x in parts if y.stop - y.start > 0.03 * len(image)]
        return np.reshape(rows, (-1, 6)), False

    assert sorted(confirmed(look_twice(glance, painted(boxes)), 0.5, ONE).boxes.tolist()) == boxes
    assert len(calls) == passes


@pytest.mark.parametrize(("typical", "kept"), [(0.95, 3), (0.45, 4)])
def test_the_bar_for_a_label_follows_the_teachers_confidence(typical, kept):
    rows = np.array([[50 * at, 0, 50 * at + 20, 40, typical if at else 0.35, 0] for at in range(5)])
    views = TeacherViews(rows, rows[:4])
    found = confirmed(views, label_threshold([views]), ONE)
    assert len(found.boxes) == kept and [200, 0, 220, 40] in found.doubtful.tolist()


@pytest.mark.parametrize(("typical", "doubtful"), [(0.95, False), (0.75, True)])
def test_a_sure_teachers_unsure_box_is_background(typical, doubtful):
    rows = np.array([[50 * at, 0, 50 * at + 20, 40, typical if at else typical / 3, 0] for at in range(5)])
    views = TeacherViews(rows, rows)
    found = confirmed(views, label_threshold([views]), ONE)
    assert len(found.boxes) == 4 and ([0, 0, 20, 40] in found.doubtful.tolist()) == doubtful


@pytest.mark.parametrize(
    ("sides", "turns"),
    [
        ([(20, 55)] * 17, False),
        ([(60, 25)] * 20, False),
        ([(30, 8), (8, 30), (20, 20)] * 9, True),
        ([(30, 8)] * 3, True),
    ],
)
def test_only_many_boxes_that_are_all_tall_or_all_wide_keep_the_views_upright(sides, turns):
    assert turns_freely(np.c_[np.zeros((len(sides), 2)), sides]) == turns


@pytest.mark.parametrize("turning", [False, True])
def test_a_crops_boxes_sit_on_their_objects_whether_moved_or_pasted(turning, tmp_path):
    boxes = np.array([[40, 30, 60, 80], [200, 60, 230, 130]])
    write_jpeg(tmp_path / "a.jpg", painted(boxes))
    example = Example(tmp_path / "a.jpg", Labelled(boxes / 200, np.arange(2), BOTH))
    cropper, rng, fits, wide = Cropper(160, turning), np.random.default_rng(0), [], 0
    for image, labels, _ in (crop for _ in range(30) for crop in cropper.pair(example, [example], 0, rng)):
        alone = (
            iou(labels.boxes + np.array([-9, -9, 9, 9]), np.r_[labels.boxes, labels.regions]).astype(bool).sum(1) == 1
        )
        whole = ((labels.boxes > 0) & (labels.boxes < 256)).all(axis=1)
        for box, index in zip(labels.boxes[alone & whole], labels.classes[alone & whole], strict=True):
            tint = image[..., index].astype(int) - image[..., 2]
            parts = ndimage.find_objects(ndimage.label(tint > tint.max() / 4)[0])
            fits.append(iou(box[None], np.array([[x.start, y.start, x.stop, y.stop] for y, x in parts])).max())
            wide += box[2] - box[0] > box[3] - box[1]
    assert len(fits) > 30 and min(fits) > 0.8 and bool(wide) == turning


def perfect_maps(labels, cells=16):
    targets, centres = targets_of(labels, cells), cell_centres(cells, cells, torch.device("cpu")).numpy()
    return targets.scores, np.dstack([centres - targets.boxes[..., :2], targets.boxes[..., 2:] - centres]).transpose(
        2, 0, 1
    )


def test_decoding_the_targets_gives_back_the_labels():
    labels = Labelled(np.array([[10.0, 12, 31, 70], [25, 20, 49, 81], [90, 95, 101, 104]]), np.array([0, 0, 1]), BOTH)
    rows, _ = decode(*perfect_maps(labels), np.zeros((2, 16, 16), np.float32))
    np.testing.assert_allclose(rows[rows[:, 0].argsort()], np.c_[labels.boxes, np.ones(3), labels.classes], atol=0.6)


def test_unknown_classes_and_ignored_areas_are_not_taught_as_background():
    labels = Labelled(np.zeros((0, 4)), np.zeros(0, int), np.array([True, False]), regions=np.array([[0.0, 0, 32, 64]]))
    maps = Maps(*(torch.ones(1, channels, 8, 8, requires_grad=True) for channels in (2, 4, 3)))
    sum(student_losses(maps, [Crop(None, labels, 0)]).values()).backward()
    pushed_down = maps.logits.grad[0] > 0
    assert pushed_down[0, :, 4:].all() and not pushed_down[0, :, :4].any() and not pushed_down[1].any()


def test_the_exported_student_answers_as_the_trained_one_at_any_size_and_can_be_trained_on(texture):
    torch.manual_seed(1)
    network = StudentNetwork(2)
    for _ in range(30):  # so that the norms' statistics, and with them the answers, are not trivial
        network(torch.from_numpy(texture(64, 64))[None])
    stored, image = export_student(network.eval(), 96, 1), texture(96, 160, seed=1)
    scores, distances, embeddings = OnnxNetwork(stored.network, "", 400, [CPU])(planes_of(image, 96, 160))
    with torch.no_grad():
        wanted = network(torch.from_numpy(image)[None])
        again = first_network(("new", "b"), StoredModel(("a", "b"), stored)).eval()(torch.from_numpy(image)[None])
    assert wanted.embeddings.std(dim=(2, 3)).min() > 0.01
    for found, expected in (
        (scores, wanted.logits.sigmoid()),
        (distances, wanted.distances),
        (embeddings, wanted.embeddings),
    ):
        np.testing.assert_allclose(found, expected, atol=1e-3 * float(expected.abs().max()))
    assert torch.allclose(again.logits[:, 1], wanted.logits[:, 1], atol=1e-4)
    assert not torch.allclose(again.logits[:, 0], wanted.logits[:, 0], atol=1e-4)


def judgement(student_finds, teacher_finds, frames=10):
    boxes = np.array([[50.0 * at, 0, 50 * at + 20, 40] for at in range(10)])
    labels, rows = Labelled(boxes, np.zeros(10, int), BOTH), np.c_[boxes, np.full(10, 0.9), np.zeros(10)]
    tallies = (Tally.of([rows[:count]] * frames, [labels] * frames, 2) for count in (student_finds, teacher_finds))
    return Judgement([Check(Place(0, 1), labels, rows)] * frames, [], *tallies, BOTH)


def test_a_tally_counts_each_class_and_excuses_what_is_in_doubt():
    doubtful, regions = np.array([[200.0, 0, 220, 40]]), np.array([[300.0, 0, 400, 99]])
    labels = Labelled(np.array([[0.0, 0, 20, 40], [100, 0, 120, 40]]), np.array([0, 1]), BOTH, doubtful, regions)
    rows = np.array(
        [[left, 0, left + 20, 40, score, 0] for left, score in [(1, 1), (100, 1), (200, 1), (320, 1), (500, 0.3)]]
    )
    tally = Tally.of([rows], [labels], 2)
    assert [each.tolist() for each in tally] == [[1, 1], [1, 0], [0, 1]]
    assert (tally.agreement(), tally.agreement(0), tally.agreement(1)) == (0.5, pytest.approx(2 / 3), 0)


def test_the_teacher_stays_if_it_is_better_unless_the_user_has_corrected_it():
    assert Evidence(judgement(7, 10), None).falls_short and Evidence(None, None).falls_short
    assert not Evidence(judgement(10, 10), None).falls_short and not Evidence(judgement(10, 6), None).falls_short
    assert Evidence(judgement(7, 10), judgement(10, 10)).falls_short
    assert not Evidence(judgement(7, 10), judgement(10, 6)).falls_short


def test_the_verdict_says_what_it_rests_on_for_each_class():
    lines = verdict_of(Evidence(judgement(5, 10), judgement(10, 10, 1)), ("car", "bus"), Kept.BOTH, 5, False).split(
        "\n"
    )
    assert lines[0].startswith("On 10 frames") and lines[3].startswith("On 1 frame of yours")
    assert lines[1] == "  car, 100 boxes: the student agrees on 67%, and the teacher on 100%."
    assert lines[2] == "  bus, 0 boxes. That is too little to judge by." and "too little" in lines[4]
    assert "one frame in 5" in lines[-1]
