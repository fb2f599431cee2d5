import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
import torchvision
from mmengine.runner import set_random_seed
from safetensors.torch import save_file

from utopia.datasets.domain import objects_of
from utopia.datasets.pairs import Draw
from utopia.datasets.toy import toy_video
from utopia.datasets.views import plain_view, warp
from utopia.errors import UtopiaError
from utopia.models import backbone, heads
from utopia.models.agreement import agreement_loss
from utopia.models.checkpoints import read_checkpoint
from utopia.models.pasting import paste_same_copies
from utopia.structures import Objects

TRUNK = {"backbone", "neck"}
REACH = {
    "rpn_class": {"rpn_conv", "rpn_cls"},
    "rpn_box": {"rpn_conv", "rpn_reg"},
    "class": {"shared_fcs", "fc_cls"},
    "box": {"shared_fcs", "fc_reg"},
    "agreement": {"shared_fcs", "fc_reg"},
    "entropy": {"shared_fcs", "fc_cls"},
    "multi_positive": {"embed_head"},
    "plan": {"embed_head", "log_regulariser"},
    "association": {"embed_head"},
}
PARTS = TRUNK.union(*REACH.values(), {"teacher"})
SOURCE = {"rpn_class", "rpn_box", "class", "box", "multi_positive"}
TARGET = {"target_rpn_class", "target_rpn_box", "target_class", "target_box"}
OPA = {"plan", "target_association"}


def model_and_samples(runner, adapting=True):
    runner.load_or_resume()
    return runner.model.train(), [runner.train_dataloader.dataset[Draw(0, index, adapting)] for index in range(3)]


def losses_of(model, samples):
    found = model(**model.data_preprocessor(samples))
    return {name.removeprefix("loss_"): value for name, value in found.items() if name.startswith("loss_")}


@pytest.mark.parametrize(
    ("arm", "extra"),
    [
        ("source", set()),
        ("aug", set()),
        ("oca", TARGET | {"agreement"}),
        ("oca_opa", TARGET | OPA | {"agreement"}),
        ("recommended", TARGET | OPA | {"agreement"}),
        ("sup", TARGET),
        ("sup_opa", TARGET | OPA),
    ],
)
def test_each_arm_has_the_losses_of_table_2_after_a_common_burn_in(toy, tmp_path, arm, extra):
    runner = toy.runner(arm, tmp_path)
    model, samples = model_and_samples(runner)
    assert set(losses_of(model, samples)) == SOURCE | extra
    assert set(losses_of(*model_and_samples(runner, adapting=False))) == SOURCE
    assert all(frame.objects is None or (frame.objects.ids == -1).all() for frame in samples[0].target)


def test_each_loss_reaches_the_weights_it_should_and_no_others(toy, trained, tmp_path):
    runner = toy.runner("oca_opa", tmp_path, load_from=str(trained), model__loss_weights__target_entropy=1)
    model, samples = model_and_samples(runner)
    model.teacher.requires_grad_(True)
    names, parameters = zip(*model.named_parameters(), strict=True)
    for loss, value in losses_of(model, samples).items():
        gradients = torch.autograd.grad(value, parameters, retain_graph=True, allow_unused=True)
        moved = [name for name, each in zip(names, gradients, strict=True) if each is not None and each.any()]
        reached = {part for name in moved for part in name.split(".")} & PARTS
        assert reached == TRUNK | REACH[loss.removeprefix("target_")], loss


@pytest.mark.parametrize("all_ignored", [False, True])
def test_empty_frames_and_no_pseudo_labels_give_finite_losses_and_gradients(toy, trained, tmp_path, all_ignored):
    runner = toy.runner("oca_opa", tmp_path, load_from=str(trained), model__labeller__score_threshold=2)
    model, samples = model_and_samples(runner)
    expected = set(losses_of(model, samples))
    none, regions = torch.zeros(0, 4), torch.tensor([[-999.0, -999, 999, 999]] * all_ignored).reshape(-1, 4)
    nothing = Objects(none, none[:, 0].long(), none[:, 0].long(), none, regions)
    empty = [replace(each, source=tuple(replace(frame, objects=nothing) for frame in each.source)) for each in samples]
    losses = losses_of(model, empty)
    assert set(losses) == expected
    assert all(value.isfinite() for value in losses.values())
    assert losses["target_box"] == losses["target_association"] == losses["multi_positive"] == 0
    sum(losses.values()).backward()
    assert all(each.grad.isfinite().all() for each in model.student.parameters())


def test_deleting_the_targets_labels_changes_nothing_unless_they_are_used(toy, trained, tmp_path):
    def weights_after(arm, name):
        toy.runner(arm, tmp_path / name, data_root=str(tmp_path / "data"), load_from=str(trained)).train()
        return read_checkpoint(tmp_path / name)["state_dict"]

    with_labels = weights_after("oca_opa", "with")
    (target,) = tmp_path.glob("data/day-000-12")
    shutil.rmtree(target / "gt")
    torch.testing.assert_close(weights_after("oca_opa", "without"), with_labels, rtol=0, atol=0)
    with pytest.raises(UtopiaError, match=target.name):
        weights_after("sup", "supervised")


def test_a_supervised_arm_gets_the_target_pictures_of_the_others_whatever_the_identities(toy, tmp_path):
    changes = dict(data_root=str(tmp_path / "data"), train_dataloader__dataset__target__max_gap=5)

    def targets(arm):
        dataset = toy.runner(arm, tmp_path, **changes).train_dataloader.dataset
        return [frame for index in range(12) for frame in dataset[Draw(0, index, True)].target]

    unlabelled = targets("oca")
    (labels,) = tmp_path.glob("data/day-000-12/gt/gt.txt")
    rows = [line.split(",") for line in labels.read_text().splitlines()]
    # No identity lasts beyond two frames, so identities would allow few of the pairs.
    labels.write_text("".join(",".join([n, str(int(n) // 2 * 10 + int(i)), *rest]) + "\n" for n, i, *rest in rows))
    for frame, expected in zip(targets("sup"), unlabelled, strict=True):
        assert torch.equal(frame.views[0].image, expected.views[0].image) and len(frame.objects.boxes)


def test_both_views_of_a_frame_get_the_same_copies():
    (image,), rows = toy_video("day", 0, 1)
    window, objects = plain_view(image), objects_of(rows, rows[:0])
    views = [window, warp(window, np.array([[-1.0, 0, 192], [0, 1, 0]]), (192, 128))]
    torch.manual_seed(0)
    (first, labels, donors), (mirrored, others, _) = paste_same_copies(views, [v.place(objects) for v in views], 12)
    assert len(donors) > 3 and not torch.equal(first.image, window.image)
    assert (first.image.int() - mirrored.image.flip(1)).abs().max() <= 1
    assert torch.equal(labels.ids, others.ids)
    assert agreement_loss((labels.boxes, others.boxes), views) < 1e-4


def test_the_model_pastes_alike_into_the_key_views_and_can_wait_for_the_burn_in_to_end(toy, tmp_path):
    changes = dict(model__source_pastes=8, model__paste_in_burn_in=False, train_dataloader__dataset__views=[])
    runner, seen = toy.runner("oca", tmp_path, **changes), []
    runner.model.student.register_forward_pre_hook(lambda _, images: seen.append(images[0]))
    for adapting in (False, True):
        model, samples = model_and_samples(runner, adapting)
        losses_of(model, samples)
    plain, pasted = seen[:2]
    assert torch.equal(plain[::3], torch.stack([each.source[0].views[0].image for each in samples]))
    assert (pasted[::3].int() - pasted[1::3]).abs().max() <= 1 and not torch.equal(pasted, plain)


def test_bfloat16_losses_are_close_to_float32(toy, trained, tmp_path):
    values = []
    for precision in ("float32", "bfloat16"):
        runner = toy.runner("sup_opa", tmp_path, load_from=str(trained), model__network__precision=precision)
        values.append(sum(losses_of(*model_and_samples(runner)).values()).item())
    assert values[0] != values[1]
    assert values[1] == pytest.approx(values[0], rel=0.15)


@pytest.mark.parametrize("depth", [18, 50])
def test_a_backbone_loaded_by_name_computes_what_torchvision_does(tmp_path, monkeypatch, depth):
    torch.manual_seed(0)
    reference = torchvision.models.get_model(f"resnet{depth}")
    reference(torch.randn(4, 3, 64, 64))  # moves the running statistics away from 0 and 1
    save_file(reference.state_dict(prefix="trunk."), tmp_path / "model.safetensors")
    monkeypatch.setattr("utopia.models.weights.hf_hub_download", lambda _repository, name: tmp_path / name)
    ours = backbone.HubResNet("someone/resnet", "trunk.", depth=depth)
    ours.init_weights()
    ours.train()
    image = torch.randn(1, 3, 64, 64)
    expected = torch.nn.Sequential(*[*reference.eval().children()][:-2])(image)
    torch.testing.assert_close(ours(image)[-1], expected, rtol=1e-3, atol=1e-3)
    with pytest.raises(UtopiaError, match=r"layer1\.0\.conv3\.weight"):
        backbone.HubResNet("someone/resnet", "trunk.", depth={18: 50, 50: 18}[depth]).init_weights()


def test_mmcvs_roi_align_is_served_with_torchvisions_values_and_gradients():
    from mmcv.ops import roi_align

    features, rois = torch.randn(2, 3, 9, 12, requires_grad=True), torch.tensor([[1.0, 2, 3, 19, 14]])
    ours = roi_align(features, rois, (3, 4), 0.5, 2, "avg", True)
    expected = torchvision.ops.roi_align(features, rois, (3, 4), 0.5, 2, True)
    torch.testing.assert_close(ours, expected)
    torch.testing.assert_close(*(torch.autograd.grad(each.square().sum(), features) for each in (ours, expected)))


def test_the_fast_routes_give_the_gradients_of_torchs_and_mmdets_own(toy, trained, tmp_path, monkeypatch):
    from mmdet.structures.bbox import bbox_overlaps

    model, samples = model_and_samples(toy.runner("sup_opa", tmp_path, load_from=str(trained)))
    # Rounding may reorder the proposals, and so change which are sampled.
    head, proposals = model.student.detector.rpn_head, {}
    head.propose = lambda maps, *rest, own=head.propose: proposals.setdefault(len(maps[0]), own(maps, *rest))

    def gradients():
        set_random_seed(0)
        total = sum(losses_of(model, samples).values())
        return torch.cat([each.flatten() for each in torch.autograd.grad(total, [*model.student.parameters()])])

    plain_convolutions = gradients()
    monkeypatch.setattr("utopia.kernels.convolution.FEWEST_CHANNELS", 1)
    assert 0 < (gradients() - plain_convolutions).norm() < 0.01 * plain_convolutions.norm()

    monkeypatch.undo()
    monkeypatch.setattr("utopia.models.heads.with_sparse_backward", lambda head, maps, _: head(maps))
    model.student.detector.rpn_head.assigner.iou_calculator = bbox_overlaps
    assert (gradients() - plain_convolutions).norm() < 1e-4 * plain_convolutions.norm()


def test_many_proposals_are_suppressed_as_few_are(monkeypatch):
    torch.manual_seed(0)
    corners = torch.randint(200, (1500, 2)).float()
    arguments = torch.cat([corners, corners + 31], dim=1), torch.randperm(1500).float(), torch.randint(3, (1500,)), 0.5
    at_once = heads.best_in_groups(*arguments)
    monkeypatch.setattr(heads, "MOST_IN_ONE_CPU_NMS", 1)
    assert torch.equal(heads.best_in_groups(*arguments), at_once) and 3 < len(at_once) < 1000


def test_a_box_moves_to_the_weighted_mean_of_its_own_class_near_it():
    best, flat = [0, 0, 10, 10, 0.9, 0], [5, 5, 5, 9, 0.5, 0]
    near, other_class, far = [1, 0, 11, 10, 0.3, 0], [0, 1, 10, 11, 0.8, 1], [4, 0, 14, 10, 0.8, 0]
    candidates = torch.tensor([best, flat, near, other_class, far])
    expected = torch.tensor([[0.25, 0, 10.25, 10, 0.9, 0], flat])
    torch.testing.assert_close(heads.voted(candidates[:2], candidates, 0.7), expected)
    assert heads.voted(candidates[:0], candidates[:0], 0.7).shape == (0, 6)
