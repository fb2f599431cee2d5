import shutil
from dataclasses import replace

import pytest
import torch
import torchvision
from mmdet.structures.bbox import bbox_overlaps
from mmengine.runner import set_random_seed
from safetensors.torch import save_file

from utopia.datasets.pairs import Draw
from utopia.errors import UtopiaError
from utopia.models import backbone, heads
from utopia.models.checkpoints import read_checkpoint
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
    monkeypatch.setattr(backbone, "hf_hub_download", lambda _repository, name: tmp_path / name)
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
